model_name: "Qwen/Qwen3-0.6B"
model_kind: "transcoder_set"
feature_input_hook: "mlp.hook_in"
feature_output_hook: 'mlp.hook_out'
