"""The one download: ImageNet weights for the ResNet-18 baseline, fetched only when that model is asked for."""

from pathlib import Path

from pointnet_desc.core.errors import InputError

_RESNET = "timm/resnet18.a1_in1k"


def resnet_weights() -> Path:
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(_RESNET, "model.safetensors"))
    except ImportError:
        raise InputError("resnet18 needs the 'peers' extra, or the path of its weights") from None
    except OSError as error:
        raise InputError(f"cannot download {_RESNET} from huggingface.co: give the path of its weights") from error
