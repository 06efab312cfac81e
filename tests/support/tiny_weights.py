"""The settings and seeded weights of the models that tiny_models writes."""

from dataclasses import dataclass, field

import numpy as np

_CLASSES = {
    "llama": "LlamaForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "qwen35": "Qwen3_5ForCausalLM",
}
_HEAD_NAMES = {
    "fc": "eh_proj",
    "pre_fc_norm_embedding": "enorm",
    "pre_fc_norm_hidden": "hnorm",
    "norm": "shared_head_norm",
}
_ROPE_BASE = 10000.0
_EPSILON = 1e-5


@dataclass
class Model:
    architecture: str
    vocabulary: int
    chat_template: str | None
    seed: int = 0
    context: int = 2048
    layers: int = 2
    hidden: int = 64
    feed_forward: int = 128
    heads: int = 4
    kv_heads: int = 2
    experts: int = 0  # for qwen3 and qwen35; two are chosen
    head_size: int = 16  # KV quantizers need a multiple of 32
    tied: bool = False
    # temperature, top_k, top_p, min_p, repetition_penalty
    sampling: dict = field(default_factory=dict)

    def mixer_shapes(self, layer):
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        return {
            "self_attn.q_proj.weight": (queries, self.hidden),
            "self_attn.k_proj.weight": (keys, self.hidden),
            "self_attn.v_proj.weight": (keys, self.hidden),
            "self_attn.o_proj.weight": (self.hidden, queries),
        }

    def feed_forward_shapes(self):
        block = {
            "gate_proj.weight": (self.feed_forward, self.hidden),
            "up_proj.weight": (self.feed_forward, self.hidden),
            "down_proj.weight": (self.hidden, self.feed_forward),
        }
        scopes = [f"mlp.experts.{expert}." for expert in range(self.experts)] or ["mlp."]
        shapes = {"mlp.gate.weight": (self.experts, self.hidden)} if self.experts else {}
        if self.experts and self.architecture == "qwen35":
            scopes.append("mlp.shared_expert.")
            shapes["mlp.shared_expert_gate.weight"] = (1, self.hidden)
        return shapes | {scope + name: block[name] for scope in scopes for name in block}

    def layer_shapes(self, layer):
        shapes = {
            "input_layernorm.weight": (self.hidden,),
            **self.mixer_shapes(layer),
            "post_attention_layernorm.weight": (self.hidden,),
            **self.feed_forward_shapes(),
        }
        if self.architecture == "qwen2":
            for part in "qkv":
                rows, _ = shapes[f"self_attn.{part}_proj.weight"]
                shapes[f"self_attn.{part}_proj.bias"] = (rows,)
        if self.architecture.startswith("qwen3") and "self_attn.q_proj.weight" in shapes:
            shapes |= {f"self_attn.{part}_norm.weight": (self.head_size,) for part in "qk"}
        return shapes

    def shapes(self):
        shapes = {"model.embed_tokens.weight": (self.vocabulary, self.hidden)}
        for layer in range(self.layers):
            for name, shape in self.layer_shapes(layer).items():
                shapes[f"model.layers.{layer}.{name}"] = shape
        shapes["model.norm.weight"] = (self.hidden,)
        if not self.tied:
            shapes["lm_head.weight"] = (self.vocabulary, self.hidden)
        return shapes

    def draw(self, random, name, shape):
        mean = 1 if "norm" in name else 0
        return random.normal(mean, 0.2 if len(shape) == 1 else 1.5 / np.sqrt(shape[-1]), shape)

    def weights(self):
        """By their Hugging Face names, in float32."""
        random = np.random.default_rng(self.seed)
        shapes = self.shapes().items()
        return {name: self.draw(random, name, shape).astype(np.float32) for name, shape in shapes}

    def config(self):
        return {
            "architectures": [_CLASSES.get(self.architecture)],
            "model_type": self.architecture + "_moe" * bool(self.experts),
            "vocab_size": self.vocabulary,
            "max_position_embeddings": self.context,
            "num_hidden_layers": self.layers,
            "hidden_size": self.hidden,
            "intermediate_size": self.feed_forward,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_size,
            "hidden_act": "silu",
            "rms_norm_eps": _EPSILON,
            "rope_theta": _ROPE_BASE,
            "tie_word_embeddings": self.tied,
            "torch_dtype": "float32",
        } | (
            {"num_experts": self.experts, "num_experts_per_tok": 2, "norm_topk_prob": True}
            if self.experts
            else {}
        )

    def gguf_name(self, name, table):
        return table.get_name(name, try_suffixes=(".weight", ".bias"))

    def stored_layers(self):
        return self.layers

    def add_gguf_settings(self, writer):
        writer.add_context_length(self.context)
        writer.add_block_count(self.stored_layers())
        writer.add_embedding_length(self.hidden)
        writer.add_feed_forward_length(self.feed_forward)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.kv_heads)
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_layer_norm_rms_eps(_EPSILON)
        writer.add_rope_freq_base(_ROPE_BASE)
        if self.experts:
            writer.add_expert_count(self.experts)
            writer.add_expert_used_count(2)

    def converted(self, name, values):
        """A weight as GGUF stores it."""
        if self.architecture == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
            # This architecture's GGUF files rotate neighbouring rows of a head, not its halves.
            halves = values.reshape(-1, 2, self.head_size // 2, self.hidden)
            return halves.swapaxes(1, 2).reshape(values.shape)
        return values


@dataclass
class Hybrid(Model):
    """Qwen3.5. Its decays are slow, so that the state remembers hundreds of tokens back."""

    layers: int = 4
    heads: int = 2
    kv_heads: int = 1
    head_size: int = 32
    attention_interval: int = 2  # the other layers are delta nets
    key_heads: int = 2
    value_heads: int = 4
    key_size: int = 16
    value_size: int = 32
    taps: int = 4
    mtp: bool = False  # a multi-token head
    vision: bool = False  # a vision encoder, and three more control tokens

    def attends(self, layer):
        return (layer + 1) % self.attention_interval == 0

    def mixer_shapes(self, layer):
        if self.attends(layer):
            with_gates = (2 * self.heads * self.head_size, self.hidden)
            return super().mixer_shapes(layer) | {"self_attn.q_proj.weight": with_gates}
        values = self.value_heads * self.value_size
        mixed = 2 * self.key_heads * self.key_size + values
        return {
            "linear_attn.in_proj_qkv.weight": (mixed, self.hidden),
            "linear_attn.in_proj_z.weight": (values, self.hidden),
            "linear_attn.in_proj_a.weight": (self.value_heads, self.hidden),
            "linear_attn.in_proj_b.weight": (self.value_heads, self.hidden),
            "linear_attn.conv1d.weight": (mixed, 1, self.taps),
            "linear_attn.A_log": (self.value_heads,),
            "linear_attn.dt_bias": (self.value_heads,),
            "linear_attn.norm.weight": (self.value_size,),
            "linear_attn.out_proj.weight": (self.hidden, values),
        }

    def shapes(self):
        shapes = super().shapes()
        if self.mtp:
            layer = self.layer_shapes(self.attention_interval - 1)
            shapes |= {f"mtp.layers.0.{name}": shape for name, shape in layer.items()}
            shapes |= {f"mtp.{name}.weight": (self.hidden,) for name in _HEAD_NAMES}
            shapes["mtp.fc.weight"] = (self.hidden, 2 * self.hidden)
        return shapes

    def gguf_name(self, name, table):
        name = name.replace("mtp.layers.0.", f"model.layers.{self.layers}.")
        if name.startswith("mtp."):
            return f"blk.{self.layers}.nextn.{_HEAD_NAMES[name.split('.')[1]]}.weight"
        return super().gguf_name(name.replace("dt_bias", "dt_proj.bias"), table)

    def stored_layers(self):
        return self.layers + self.mtp

    @staticmethod
    def gain_offset(name):
        return 1 if "norm" in name and "linear_attn" not in name else 0

    def draw(self, random, name, shape):
        if name.endswith("A_log"):
            return random.uniform(-9, -5, shape)
        return super().draw(random, name, shape) - self.gain_offset(name)

    def config(self):
        return super().config() | {
            "model_type": "qwen3_5_moe_text" if self.experts else "qwen3_5_text",
            "layer_types": [
                "full_attention" if self.attends(layer) else "linear_attention"
                for layer in range(self.layers)
            ],
            "partial_rotary_factor": 0.25,
            "linear_num_key_heads": self.key_heads,
            "linear_num_value_heads": self.value_heads,
            "linear_key_head_dim": self.key_size,
            "linear_value_head_dim": self.value_size,
            "linear_conv_kernel_dim": self.taps,
        }

    def add_gguf_settings(self, writer):
        super().add_gguf_settings(writer)
        writer.add_full_attention_interval(self.attention_interval)
        writer.add_rope_dimension_count(self.head_size // 4)
        writer.add_ssm_group_count(self.key_heads)
        writer.add_ssm_time_step_rank(self.value_heads)
        writer.add_ssm_state_size(self.key_size)
        writer.add_ssm_inner_size(self.value_heads * self.value_size)
        writer.add_ssm_conv_kernel(self.taps)
        if self.mtp:
            writer.add_nextn_predict_layers(1)

    def converted(self, name, values):
        if "linear_attn" not in name or name.endswith("norm.weight"):
            return values + self.gain_offset(name)
        # Value head h uses key head h % key_heads there, where a folder keeps a key's together.
        heads = np.arange(self.value_heads).reshape(self.key_heads, -1).T.ravel()
        channels = (heads[:, None] * self.value_size + np.arange(self.value_size)).ravel()
        if name.endswith("out_proj.weight"):
            return np.ascontiguousarray(values[:, channels])
        if name.endswith(("qkv.weight", "conv1d.weight", "z.weight")):
            others = len(values) - len(channels)
            return values[np.r_[:others, others + channels]].squeeze()
        return -np.exp(values[heads]) if name.endswith("A_log") else values[heads]
