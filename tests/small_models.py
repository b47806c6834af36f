"""Pretrained models of each family, tiny and with random weights."""

import json

import safetensors.torch
import torch


def save_small_model(kind, folder):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    if kind == "timm":
        import timm

        folder.mkdir()
        (folder / "config.json").write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": {}}))
        safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), folder / "model.safetensors")
        return folder
    if kind == "ast":
        model = transformers.ASTForAudioClassification(transformers.ASTConfig(**sizes, max_length=96))
        extractor = transformers.ASTFeatureExtractor(max_length=96)
    elif kind == "wav2vec2":
        config = transformers.Wav2Vec2Config(**sizes, conv_dim=[8] * 7, num_conv_pos_embedding_groups=2)
        model, extractor = transformers.Wav2Vec2ForCTC(config), transformers.Wav2Vec2FeatureExtractor()
    else:
        sides = {
            f"{side}_{key}": 2 for side in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")
        }
        model = transformers.WhisperModel(transformers.WhisperConfig(d_model=8, **sides))
        extractor = transformers.WhisperFeatureExtractor()
    with torch.no_grad():
        for parameter in model.parameters():  # so that no bias is zero, and no two norms are alike
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return folder
