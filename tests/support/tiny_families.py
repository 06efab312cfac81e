"""Seeded random models of the families that have windows, latents, indexes or several streams.

tiny_models.write_folder writes them, under the names in FAMILIES. Windows, budgets and original
lengths are short, so that a test's text goes far past them. `config_changes` is laid over a model's
config.json.
"""

from dataclasses import dataclass, field

import numpy as np

from support.tiny_weights import Hybrid, Model


def _norms(hidden, *names):
    return {f"{name}.weight": (hidden,) for name in names}


def _dense(scope, hidden, width):
    return {
        f"{scope}gate_proj.weight": (width, hidden),
        f"{scope}up_proj.weight": (width, hidden),
        f"{scope}down_proj.weight": (hidden, width),
    }


def _config(model, base, model_type, architecture, **settings):
    """`base` with rope as transformers 5 writes it."""
    rope = {"rope_type": "default", "rope_theta": base.pop("rope_theta")}
    if "partial_rotary_factor" in base:
        rope["partial_rotary_factor"] = base.pop("partial_rotary_factor")
    names = {"model_type": model_type, "architectures": [architecture]}
    return base | names | {"rope_parameters": rope} | settings | model.config_changes


@dataclass
class _Windowed(Model):
    head_size: int = 32
    window: int = 48
    period: int = 2  # the last layer of so many has no window
    config_changes: dict = field(default_factory=dict)

    def slides(self, layer):
        return (layer + 1) % self.period != 0

    def config(self):
        kinds = [
            "sliding_attention" if self.slides(i) else "full_attention" for i in range(self.layers)
        ]
        return super().config() | {"sliding_window": self.window, "layer_types": kinds}


_FOUR_NORMS = (
    "input_layernorm",
    "post_attention_layernorm",
    "pre_feedforward_layernorm",
    "post_feedforward_layernorm",
)


@dataclass
class Gemma4(_Windowed):
    """Dense; with `experts`; or an E model, with `layer_embedding` and `sharing_layers`."""

    layers: int = 4
    tied: bool = False
    full_head_size: int = 64
    values_are_keys: bool = True  # in the layers without a window, which then have one key head
    layer_embedding: int = 0
    sharing_layers: int = 0

    def mixer_shapes(self, layer):
        size = self.head_size if self.slides(layer) else self.full_head_size
        one = self.values_are_keys and not self.slides(layer)
        shapes = {
            "self_attn.q_proj.weight": (self.heads * size, self.hidden),
            "self_attn.q_norm.weight": (size,),
            "self_attn.o_proj.weight": (self.hidden, self.heads * size),
        }
        if layer < self.layers - self.sharing_layers:
            shapes["self_attn.k_norm.weight"] = (size,)
            for part in "k" if one else "kv":
                rows = size * (1 if one else self.kv_heads)
                shapes[f"self_attn.{part}_proj.weight"] = (rows, self.hidden)
        return shapes

    def layer_shapes(self, layer):
        hidden, width = self.hidden, self.feed_forward
        shapes = self.mixer_shapes(layer) | _norms(hidden, *_FOUR_NORMS) | {"layer_scalar": (1,)}
        shapes |= _dense(
            "mlp.", hidden, width * (2 if layer >= self.layers - self.sharing_layers else 1)
        )
        if self.experts:
            shapes |= _norms(
                hidden,
                "post_feedforward_layernorm_1",
                "post_feedforward_layernorm_2",
                "pre_feedforward_layernorm_2",
            )
            shapes |= {
                "router.proj.weight": (self.experts, hidden),
                "router.scale": (hidden,),
                "router.per_expert_scale": (self.experts,),
                "experts.gate_up_proj": (self.experts, 2 * width, hidden),
                "experts.down_proj": (self.experts, hidden, width),
            }
        if self.layer_embedding:
            shapes |= _norms(hidden, "post_per_layer_input_norm") | {
                "per_layer_input_gate.weight": (self.layer_embedding, hidden),
                "per_layer_projection.weight": (hidden, self.layer_embedding),
            }
        return shapes

    def shapes(self):
        width = self.layers * self.layer_embedding
        by_layer = {
            "model.embed_tokens_per_layer.weight": (self.vocabulary, width),
            "model.per_layer_model_projection.weight": (width, self.hidden),
            "model.per_layer_projection_norm.weight": (self.layer_embedding,),
        }
        return super().shapes() | (by_layer if width else {})

    def draw(self, random, name, shape):
        if name.endswith("q_norm.weight"):  # attention has no scale of its own
            return super().draw(random, name, shape) * 2 / np.sqrt(shape[0])
        if name.endswith("router.scale"):
            return random.normal(1, 0.2, shape) * np.sqrt(self.hidden)
        if name.endswith(("scalar", "scale")):
            return random.uniform(0.6, 1.4, shape)
        return super().draw(random, name, shape)

    def config(self):
        base = {k: v for k, v in super().config().items() if k != "hidden_act"}
        full = {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}
        sliding = {"rope_type": "default", "rope_theta": 1e4}
        return _config(
            self,
            base,
            "gemma4_text",
            "Gemma4ForCausalLM",
            hidden_activation="gelu_pytorch_tanh",
            rope_parameters={"full_attention": full, "sliding_attention": sliding},
            global_head_dim=self.full_head_size,
            attention_k_eq_v=self.values_are_keys,
            num_global_key_value_heads=1 if self.values_are_keys else None,
            final_logit_softcapping=9.0,
            hidden_size_per_layer_input=self.layer_embedding,
            vocab_size_per_layer_input=self.vocabulary,
            num_kv_shared_layers=self.sharing_layers,
            use_double_wide_mlp=True,
            enable_moe_block=bool(self.experts),
            top_k_experts=2 if self.experts else None,
            moe_intermediate_size=self.feed_forward if self.experts else None,
        )


@dataclass
class GptOss(_Windowed):
    experts: int = 4

    def layer_shapes(self, layer):
        hidden, width, experts = self.hidden, self.feed_forward, self.experts
        shapes = self.mixer_shapes(layer) | {"mlp.router.weight": (experts, hidden)}
        shapes |= {name.replace("weight", "bias"): shape[:1] for name, shape in shapes.items()}
        return (
            shapes
            | _norms(hidden, *_FOUR_NORMS[:2])
            | {
                "self_attn.sinks": (self.heads,),
                "mlp.experts.gate_up_proj": (experts, hidden, 2 * width),
                "mlp.experts.gate_up_proj_bias": (experts, 2 * width),
                "mlp.experts.down_proj": (experts, width, hidden),
                "mlp.experts.down_proj_bias": (experts, hidden),
            }
        )

    def draw(self, random, name, shape):
        if name.endswith("sinks"):
            return random.normal(5, 2, shape)
        if name.endswith("proj_bias"):
            return random.normal(0, 1, shape)
        if ".experts." in name:  # so that some values pass the limit of 7
            return random.normal(0, (4 if "gate" in name else 0.1) / np.sqrt(shape[1]), shape)
        return super().draw(random, name, shape)

    def config(self):
        yarn = {
            "rope_type": "yarn",
            "rope_theta": 150000.0,
            "factor": self.context / 64,
            "truncate": False,
            "original_max_position_embeddings": 64,
        }
        base = {
            k: v for k, v in super().config().items() if k not in ("num_experts", "norm_topk_prob")
        }
        return _config(
            self,
            base,
            "gpt_oss",
            "GptOssForCausalLM",
            num_local_experts=self.experts,
            rope_parameters=yarn,
        )


@dataclass
class Glimmer(_Windowed):
    def layer_shapes(self, layer):
        gate = {"self_attn.gate_proj.weight": (self.heads * self.head_size, self.hidden)}
        return super().layer_shapes(layer) | gate | _norms(self.hidden, *_FOUR_NORMS)

    def draw(self, random, name, shape):
        return super().draw(random, name, shape) - name.endswith("layernorm.weight")

    def config(self):
        return _config(
            self,
            super().config(),
            "muse_glimmer_text",
            "MuseGlimmerForConditionalGeneration",
            layer_rope_theta=[1e4 * self.slides(layer) for layer in range(self.layers)],
            qk_scale_factor=2.3,
            output_multiplier=1.3,
            final_logit_softcapping=9.0,
            post_norm_eps=1e-8,
        )


@dataclass
class Ministral3(Model):
    head_size: int = 32
    config_changes: dict = field(default_factory=dict)

    def config(self):
        yarn = {
            "rope_type": "yarn",
            "rope_theta": 1e6,
            "factor": self.context / 64,
            "original_max_position_embeddings": 64,
            "beta_fast": 32.0,
            "beta_slow": 1.0,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
            "llama_4_scaling_beta": 0.1,
        }
        return _config(
            self, super().config(), "ministral3", "Ministral3ForCausalLM", rope_parameters=yarn
        )


@dataclass
class Glm(Model):
    """The first layer is dense. `head_size` is the part of a query that does not turn."""

    experts: int = 4
    head_size: int = 48
    turning: int = 32
    value_size: int = 32
    rank: int = 64
    config_changes: dict = field(default_factory=dict)

    def layer_shapes(self, layer):
        hidden, heads = self.hidden, self.heads
        shapes = _norms(hidden, *_FOUR_NORMS[:2]) | {
            "self_attn.q_a_proj.weight": (hidden // 2, hidden),
            "self_attn.q_a_layernorm.weight": (hidden // 2,),
            "self_attn.q_b_proj.weight": (heads * (self.head_size + self.turning), hidden // 2),
            "self_attn.kv_a_proj_with_mqa.weight": (self.rank + self.turning, hidden),
            "self_attn.kv_a_layernorm.weight": (self.rank,),
            "self_attn.kv_b_proj.weight": (heads * (self.head_size + self.value_size), self.rank),
            "self_attn.o_proj.weight": (hidden, heads * self.value_size),
        }
        if layer == 0:
            return shapes | _dense("mlp.", hidden, self.feed_forward)
        shapes |= self.feed_forward_shapes() | {"mlp.gate.e_score_correction_bias": (self.experts,)}
        return shapes | _dense("mlp.shared_experts.", hidden, self.feed_forward)

    def config(self):
        base = {k: v for k, v in super().config().items() if k not in ("head_dim", "num_experts")}
        return _config(
            self,
            base,
            "glm4_moe_lite",
            "Glm4MoeLiteForCausalLM",
            num_key_value_heads=self.heads,
            q_lora_rank=self.hidden // 2,
            kv_lora_rank=self.rank,
            qk_nope_head_dim=self.head_size,
            qk_rope_head_dim=self.turning,
            v_head_dim=self.value_size,
            n_routed_experts=self.experts,
            n_shared_experts=1,
            moe_intermediate_size=self.feed_forward,
            first_k_dense_replace=1,
            routed_scaling_factor=1.8,
            n_group=1,
            topk_group=1,
        )


@dataclass
class _HybridExperts(Hybrid):
    experts: int = 4
    config_changes: dict = field(default_factory=dict)

    def feed_forward_shapes(self):
        shapes = super().feed_forward_shapes()
        if not self.experts:
            return shapes
        shapes["mlp.shared_expert_gate.weight"] = (1, self.hidden)
        return shapes | _dense("mlp.shared_expert.", self.hidden, self.feed_forward)

    def mixer_shapes(self, layer):
        norms = _norms(self.head_size, "self_attn.q_norm", "self_attn.k_norm")
        return super().mixer_shapes(layer) | (norms if self.attends(layer) else {})

    def config(self):
        widths = ("moe_intermediate_size", "shared_expert_intermediate_size")
        return (
            super().config()
            | dict.fromkeys(widths, self.feed_forward)
            | {"full_attention_interval": self.attention_interval}
        )


@dataclass
class Qwen3Next(_HybridExperts):
    def mixer_shapes(self, layer):
        shapes = super().mixer_shapes(layer)
        for parts in () if self.attends(layer) else (("qkv", "z"), ("b", "a")):
            rows = sum(shapes.pop(f"linear_attn.in_proj_{part}.weight")[0] for part in parts)
            shapes[f"linear_attn.in_proj_{''.join(parts)}.weight"] = (rows, self.hidden)
        return shapes

    def config(self):
        return _config(self, super().config(), "qwen3_next", "Qwen3NextForCausalLM")


@dataclass
class Qwen4(_HybridExperts):
    """The third layer has the n-gram table, in two shards."""

    index_heads: int = 4
    index_size: int = 32
    budget: int = 32
    rank: int = 32
    moduli: tuple = (101, 103, 107, 109)  # the primes from 100 on, as transformers would choose
    ngram_size: int = 32  # of a row

    def stream_shapes(self, scope):
        return {
            f"{scope}.hc_norm.weight": (4 * self.hidden,),
            f"{scope}.input_mix_weight_down.weight": (self.rank, 4 * self.hidden),
            f"{scope}.input_mix_weight_up.weight": (4 * self.hidden, self.rank),
        }

    def layer_shapes(self, layer):
        hidden, width = self.hidden, len(self.moduli) * self.ngram_size
        shapes = self.mixer_shapes(layer) | self.feed_forward_shapes()
        for scope in ("attn_hyper_connection", "mlp_hyper_connection"):
            shapes |= self.stream_shapes(scope) | {
                f"{scope}.block_inject_weight.weight": (4, 4 * hidden)
            }
        if self.attends(layer):
            scope = "self_attn.indexer"
            shapes[f"{scope}.index_qk_proj.weight"] = (
                (self.index_heads + 1) * self.index_size,
                hidden,
            )
            shapes |= _norms(self.index_size, f"{scope}.q_layernorm", f"{scope}.k_layernorm")
        if layer == 2:
            shapes |= _norms(4 * hidden, "ple.norm_key", "ple.norm_query", "ple.norm_conv") | {
                "ple.key_proj.weight": (4 * hidden, width),
                "ple.value_proj.weight": (hidden, width),
                "ple.conv1d.weight": (4 * hidden, 1, 4),
            }
            for shard in range(2):
                name = f"ple.ple_embedding.ngram_embedding.shard_{shard}.weight"
                shapes[name] = (-(-sum(self.moduli) // 128) * 64, self.ngram_size)
        return shapes

    def shapes(self):
        shapes = super().shapes() | self.stream_shapes("model.hyper_connection_mixer")
        del shapes["model.norm.weight"]
        return shapes

    def draw(self, random, name, shape):
        # These are divided by the number of streams, or are all that a token brings or gets.
        larger = any(
            part in name
            for part in ("weight_down", "inject", "ngram_embedding", "embed_tokens", "lm_head")
        )
        return super().draw(random, name, shape) * (4 if larger else 1)

    def weights(self):
        integers = {
            "layer_multipliers": [23703573157769, 20109073645365, 8052911324071],
            "ngram_heads_vocab_sizes": self.moduli,
            "ngram_heads_offsets": np.cumsum((0, *self.moduli[:-1])),
        }
        scope = "model.layers.2.ple.ple_embedding."
        return super().weights() | {
            scope + name: np.array(values, np.int64) for name, values in integers.items()
        }

    def config(self):
        return _config(
            self,
            super().config(),
            "qwen4_exp_text",
            "Qwen4ExpForCausalLM",
            output_gate_type="sigmoid",
            hc_count=4,
            hc_lowrank=self.rank,
            indexer_n_heads=self.index_heads,
            indexer_kv_heads=1,
            indexer_head_dim=self.index_size,
            indexer_budget=self.budget,
            indexer_compress_ratio=4,
            ple_layer_ids=[3],
            ple_embed_dim=len(self.moduli) * self.ngram_size,
            ple_conv_kernel_size=4,
            ngram_size=3,
            heads_per_ngram=len(self.moduli) // 2,
            ngram_vocab_size_base=100,
            split_ngram_parts=2,
        )


def _form(kind, **defaults):
    return lambda *given, **options: kind(*given, **defaults | options)


FAMILIES = {
    "qwen4": Qwen4,
    "gemma4": Gemma4,
    "gemma4-experts": _form(Gemma4, experts=4),
    "gemma4-e": _form(
        Gemma4, layers=6, layer_embedding=32, sharing_layers=2, values_are_keys=False
    ),
    "gpt-oss": GptOss,
    "glm": Glm,
    "glimmer": Glimmer,
    "ministral3": Ministral3,
    "qwen3-next": Qwen3Next,
}

# The options that give each its published sizes of heads.
_DELTA_NET = {"head_size": 256, "key_size": 128, "value_size": 128, "heads": 4, "kv_heads": 2}
_GEMMA = {"head_size": 256, "full_head_size": 512, "window": 100, "layers": 6, "period": 3}
REAL_HEADS = {
    # Of so many heads some score a block above zero: transformers has no rule for ties.
    "qwen4": _DELTA_NET | {"index_size": 128, "index_heads": 16, "budget": 128, "ngram_size": 160},
    "gemma4": _GEMMA,
    # With seed 0, keys in 16 bits give an early token other experts, which all later ones feel.
    "gemma4-experts": _GEMMA | {"seed": 1},
    "gemma4-e": _GEMMA | {"tied": True, "layer_embedding": 256, "sharing_layers": 3},
    "gpt-oss": {"head_size": 64, "heads": 8, "kv_heads": 1, "window": 128, "layers": 4},
    "glm": {
        "head_size": 192,
        "turning": 64,
        "value_size": 256,
        "rank": 512,
        "heads": 5,
        "layers": 3,
    },
    "glimmer": {"head_size": 128, "window": 100, "layers": 4, "period": 4},
    "ministral3": {"head_size": 128},
    "qwen3-next": _DELTA_NET,
}
