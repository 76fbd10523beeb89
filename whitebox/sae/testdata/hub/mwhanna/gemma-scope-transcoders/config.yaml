model_name: "google/gemma-2-2b"
model_kind: "transcoder_set"
feature_input_hook: "ln2.hook_normalized"
feature_output_hook: 'hook_mlp_out'
transcoders:
  - "hf://google/gemma-scope-2b-pt-transcoders/layer_0/width_16k/average_l0_71/params.npz"
  - "hf://google/gemma-scope-2b-pt-transcoders/layer_1/width_16k/average_l0_71/params.npz"
