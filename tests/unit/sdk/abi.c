/* The headers compile as C, and no field of theirs has moved. A new field adds a line here. */
#include <reprise/backend.h>
#include <reprise/delegate.h>
#include <reprise/family.h>
#include <reprise/image_processor.h>
#include <reprise/policy.h>
#include <reprise/tier.h>

#define AT(type, field, offset) \
  _Static_assert(offsetof(reprise_##type, field) == (offset), #type "." #field " has moved")

AT(error, size, 0);
AT(error, message, 8);

AT(host, size, 0);
AT(host, context, 8);
AT(host, find_interface, 16);

AT(log, size, 0);
AT(log, write, 8);

AT(options, size, 0);
AT(options, get, 8);

AT(option, size, 0);
AT(option, name, 8);
AT(option, type, 16);
AT(option, default_value, 24);
AT(option, help, 32);
AT(option, choices, 40);
AT(option, minimum, 48);
AT(option, maximum, 56);

AT(verdict, size, 0);
AT(verdict, usable, 8);
AT(verdict, priority, 12);
AT(verdict, detail, 16);
AT(verdict, absent, 528);

AT(plugin, size, 0);
AT(plugin, abi, 8);
AT(plugin, name, 16);
AT(plugin, version, 24);
AT(plugin, summary, 32);
AT(plugin, options, 40);
AT(plugin, option_count, 48);
AT(plugin, context, 56);
AT(plugin, probe, 64);
AT(plugin, find_interface, 72);

AT(tier_needs, size, 0);
AT(tier_needs, context_bytes, 8);
AT(tier_needs, largest_blob, 16);
AT(tier_needs, memory_bytes, 24);
AT(tier_needs, inspecting, 32);

AT(tier_traits, size, 0);
AT(tier_traits, capacity, 8);
AT(tier_traits, durable, 16);
AT(tier_traits, in_memory, 20);
AT(tier_traits, shared, 24);
AT(tier_traits, place, 28);
AT(tier_traits, fault, 540);

AT(blob_sink, size, 0);
AT(blob_sink, context, 8);
AT(blob_sink, limit, 16);
AT(blob_sink, reserve, 24);

AT(blob_visitor, size, 0);
AT(blob_visitor, context, 8);
AT(blob_visitor, visit, 16);

AT(tier, size, 0);
AT(tier, context, 8);
AT(tier, open, 16);
AT(tier, close, 24);
AT(tier, traits, 32);
AT(tier, put, 40);
AT(tier, get, 48);
AT(tier, contains, 56);
AT(tier, touch, 64);
AT(tier, remove, 72);
AT(tier, list, 80);

AT(cache_item, size, 0);
AT(cache_item, kind, 8);
AT(cache_item, tokens, 12);
AT(cache_item, end, 16);
AT(cache_item, uses, 20);
AT(cache_item, bytes, 24);
AT(cache_item, last_used, 32);

AT(place, size, 0);
AT(place, kind, 8);
AT(place, position, 12);
AT(place, later_messages, 16);

AT(policy_tier, size, 0);
AT(policy_tier, name, 8);
AT(policy_tier, capacity, 16);
AT(policy_tier, held_bytes, 24);
AT(policy_tier, durable, 32);
AT(policy_tier, in_memory, 36);

AT(policy, size, 0);
AT(policy, context, 8);
AT(policy, open, 16);
AT(policy, close, 24);
AT(policy, rank, 32);
AT(policy, choose, 40);
AT(policy, admits, 48);

AT(tensor, size, 0);
AT(tensor, name, 8);
AT(tensor, type, 16);
AT(tensor, rank, 20);
AT(tensor, shape, 24);
AT(tensor, context, 32);
AT(tensor, read, 40);

AT(attribute, size, 0);
AT(attribute, name, 8);
AT(attribute, values, 16);
AT(attribute, count, 24);

AT(node, size, 0);
AT(node, op, 8);
AT(node, width, 16);
AT(node, layer, 20);
AT(node, inputs, 24);
AT(node, input_count, 32);
AT(node, weights, 40);
AT(node, weight_count, 48);
AT(node, attributes, 56);
AT(node, attribute_count, 64);
AT(node, function, 72);
AT(node, function_context, 80);
AT(node, name, 88);

AT(graph, size, 0);
AT(graph, nodes, 8);
AT(graph, node_count, 16);
AT(graph, trained_context, 24);
AT(graph, context, 32);
AT(graph, attributes, 40);
AT(graph, attribute_count, 48);
AT(graph, other_parts, 56);
AT(graph, image_processor, 64);

AT(checkpoint, size, 0);
AT(checkpoint, format, 8);
AT(checkpoint, architecture, 16);
AT(checkpoint, context, 24);
AT(checkpoint, numbers, 32);
AT(checkpoint, text, 40);
AT(checkpoint, tensor, 48);

AT(image_setup, size, 0);
AT(image_setup, attributes, 8);
AT(image_setup, attribute_count, 16);
AT(image_setup, token_budget, 24);
AT(image_setup, position_axes, 28);

AT(image_traits, size, 0);
AT(image_traits, identity, 8);
AT(image_traits, identity_size, 16);
AT(image_traits, summary, 24);
AT(image_traits, scratch_bytes, 32);
AT(image_traits, input_width, 40);
AT(image_traits, tile_patches, 44);
AT(image_traits, tile_tokens, 48);
AT(image_traits, picture_tokens, 52);

AT(image_span, size, 0);
AT(image_span, text, 8);
AT(image_span, patch_count, 16);
AT(image_span, token_count, 20);
AT(image_span, positions, 24);

AT(image_layout, size, 0);
AT(image_layout, context, 8);
AT(image_layout, append, 16);
AT(image_layout, rows, 24);
AT(image_layout, columns, 28);

AT(image, size, 0);
AT(image, pixels, 8);
AT(image, width, 16);
AT(image, height, 20);

AT(patches, size, 0);
AT(patches, inputs, 8);
AT(patches, positions, 16);
AT(patches, count, 24);

AT(image_processor, size, 0);
AT(image_processor, context, 8);
AT(image_processor, open, 16);
AT(image_processor, close, 24);
AT(image_processor, traits, 32);
AT(image_processor, lay_out, 40);
AT(image_processor, resize, 48);
AT(image_processor, cut, 56);
AT(image_processor, release, 64);

AT(family, size, 0);
AT(family, context, 8);
AT(family, architectures, 16);
AT(family, describe, 24);
AT(family, release, 32);
AT(family, describe_part, 40);
AT(family, gives_embeddings, 48);

AT(limits, size, 0);
AT(limits, context, 8);
AT(limits, step_tokens, 12);
AT(limits, step_outputs, 16);
AT(limits, pool_tokens, 24);
AT(limits, state_slots, 32);
AT(limits, kv, 40);
AT(limits, draft_tokens, 48);
AT(limits, pictures, 52);
AT(limits, taps, 56);
AT(limits, tap_count, 64);
AT(limits, lender_graph, 72);
AT(limits, lender, 80);
AT(limits, delegate, 88);
AT(limits, delegate_host, 96);
AT(limits, window_tokens, 104);
AT(limits, shortlist, 112);
AT(limits, known_tokens, 116);
AT(limits, leaving_tokens, 120);

AT(footprint, size, 0);
AT(footprint, weight_bytes, 8);
AT(footprint, scratch_bytes, 16);
AT(footprint, token_bytes, 24);
AT(footprint, token_grain, 32);
AT(footprint, state_bytes, 40);
AT(footprint, host_bytes, 48);
AT(footprint, host_token_bytes, 56);
AT(footprint, host_state_bytes, 64);
AT(footprint, window, 72);
AT(footprint, window_token_bytes, 80);
AT(footprint, step_tokens, 88);
AT(footprint, step_grain, 92);
AT(footprint, shortlist, 96);

AT(traits, size, 0);
AT(traits, exact, 8);
AT(traits, numerics, 16);
AT(traits, device, 24);

AT(device, size, 0);
AT(device, total_bytes, 8);
AT(device, available_bytes, 16);
AT(device, host_bytes, 24);
AT(device, unified, 32);
AT(device, name, 36);

AT(feed, size, 0);
AT(feed, sequence, 8);
AT(feed, tokens, 16);
AT(feed, token_count, 24);
AT(feed, output_count, 28);
AT(feed, logits, 32);
AT(feed, draft_count, 40);
AT(feed, position_offset, 44);
AT(feed, inputs, 48);
AT(feed, taps, 56);
AT(feed, embeddings, 64);
AT(feed, positions, 72);
AT(feed, lookahead, 80);
AT(feed, listed_tokens, 88);
AT(feed, listed_logits, 96);
AT(feed, listed_shares, 104);
AT(feed, temperature, 112);

AT(export, size, 0);
AT(export, first, 8);
AT(export, count, 12);
AT(export, tokens, 16);
AT(export, window, 24);
AT(export, state, 32);
AT(export, done, 40);
AT(export, context, 48);

AT(backend, size, 0);
AT(backend, context, 8);
AT(backend, accepts, 16);
AT(backend, plan, 24);
AT(backend, load, 32);
AT(backend, unload, 40);
AT(backend, traits, 48);
AT(backend, create, 56);
AT(backend, fork, 64);
AT(backend, reserve, 72);
AT(backend, truncate, 80);
AT(backend, release, 88);
AT(backend, step, 96);
AT(backend, export_tokens, 104);
AT(backend, import_tokens, 112);
AT(backend, export_state, 120);
AT(backend, import_state, 128);
AT(backend, keep, 136);
AT(backend, device, 144);
AT(backend, delegates, 152);
AT(backend, withhold, 160);
AT(backend, reserve_window, 168);
AT(backend, export_window, 176);
AT(backend, import_window, 184);
AT(backend, drop_window, 192);
AT(backend, read_logits, 200);
AT(backend, begin_export, 208);
AT(backend, knows_layered_kv, 216);

AT(offer, size, 0);
AT(offer, node, 8);
AT(offer, input_widths, 16);
AT(offer, most_rows, 24);
AT(offer, context, 32);
AT(offer, read_matrix, 40);

AT(share, size, 0);
AT(share, least_rows, 8);
AT(share, bytes, 16);

AT(op_call, size, 0);
AT(op_call, offer, 8);
AT(op_call, rows, 16);
AT(op_call, inputs, 24);
AT(op_call, input_strides, 32);
AT(op_call, output, 40);
AT(op_call, output_stride, 48);

AT(delegate, size, 0);
AT(delegate, context, 8);
AT(delegate, plan, 16);
AT(delegate, load, 24);
AT(delegate, unload, 32);
AT(delegate, run, 40);

AT(kv_quantizer, size, 0);
AT(kv_quantizer, context, 8);
AT(kv_quantizer, layout, 16);
AT(kv_quantizer, revision, 24);
AT(kv_quantizer, block_values, 28);
AT(kv_quantizer, block_bytes, 32);
AT(kv_quantizer, rotate, 36);
AT(kv_quantizer, encode, 40);
AT(kv_quantizer, decode, 48);
AT(kv_quantizer, choose, 56);

AT(kv_rows, size, 0);
AT(kv_rows, kind, 8);
AT(kv_rows, layer, 12);
AT(kv_rows, layer_count, 16);
