"""The tables of docs/transformerlens.md, on the tiny checkpoint of each family."""

import numpy as np
import pytest
from programs import ROOT, task

torch = pytest.importorskip("torch")
bridge = pytest.importorskip("transformer_lens.model_bridge")

IDS = [0, 17, 250, 33, 91, 120, 17]
HOOKS = {
    "input": "hook_resid_pre",
    "queries": "attn.hook_q",
    "keys": "attn.hook_k",
    "values": "attn.hook_v",
    "pattern": "attn.hook_pattern",
    "heads": "attn.hook_z",
    "attention_output": "hook_attn_out",
    "middle": "hook_resid_mid",
    "ffn_input": "mlp.hook_in",
    "preactivation": "mlp.hook_pre",
    "slots": "mlp.hook_post",
    "ffn_output": "hook_mlp_out",
    "residual": "hook_resid_post",
}


@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen2", "qwen3", "gpt_neox"])
@torch.no_grad()
def test_sites_and_weights(family):
    folder = ROOT / "internal" / "testenv" / "testdata" / f"tiny-{family}"
    ours = task("sites", folder, backend="go", given=IDS)
    model = bridge.TransformerBridge.boot_transformers(str(folder), device="cpu", dtype=torch.float32)
    _, cache = model.run_with_cache(torch.tensor([IDS]))
    hooks = HOOKS if family == "gpt2" else HOOKS | {"queries": "attn.hook_rot_q", "keys": "attn.hook_rot_k"}
    if family == "gpt_neox":  # The bridge has no hook for these.
        hooks = {site: hook for site, hook in hooks.items() if site not in ("middle", "queries", "keys")}
    theirs = {site: cache[f"blocks.1.{hook}"][0] for site, hook in hooks.items()}
    theirs["pattern"] = theirs["pattern"].transpose(0, 1)

    attention, mlp = model.blocks[1].attn, model.blocks[1].mlp
    theirs |= {"Tokens": model.W_E, "Unembedding": model.W_U.T, "Mix": attention.W_O, "Values": mlp.W_out}
    theirs |= {"QKV": torch.cat([attention.W_Q, attention.W_K, attention.W_V]).transpose(0, 1), "Keys": mlp.W_in}
    if "Gates" in ours:
        theirs["Gates"] = mlp.W_gate
    for name, want in theirs.items():
        np.testing.assert_allclose(ours[name], want.flatten(), atol=1e-4, rtol=1e-4, err_msg=name)
