model_name: "google/gemma-3-270m"
model_kind: "transcoder_set"
feature_input_hook: "mlp.hook_in"
feature_output_hook: 'hook_mlp_out'
