"""The command line: parse, call, print. An option that is not given takes the function's default."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import pointnet_desc as pnd
from pointnet_desc.core.errors import InputError, NoAnswer
from pointnet_desc.summaries import SUMMARIES

_IMAGE_MODEL = "thermal (default), cae, sift, harris, resnet18"
_CLOUD_MODEL = "scan (default), fpfh, spin"
_MODEL = f"for images {_IMAGE_MODEL}; for scans {_CLOUD_MODEL}; or a file"
_CONFIG = (
    "for images thermal (default), cae, cae-16, cae-32; for scans scan (default), 3dmatch, 3dmatch-deep; or a file"
)
_SHARED: dict[str, dict[str, Any]] = {
    "masks": {"metavar": "DIR", "help": "masks named like the images; features lie where they are not zero"},
    "voxel-size": {"type": float, "metavar": "LENGTH", "help": "in a cloud's units (default: chosen from the data)"},
    "camera": {"metavar": "cameras.txt", "help": "a COLMAP camera for each frame size, with its distortion"},
    "focal": {"type": float, "metavar": "PX", "help": "the focal length in pixels (default: from EXIF or the frames)"},
    "device": {"help": "auto (default), cpu, cuda or cuda:N"},
    "seed": {"type": int, "help": "default: 0"},
    "overwrite": {"action": "store_true", "help": "replace earlier results"},
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="pointnet-desc", description=pnd.__doc__, epilog="Exit 0: an answer. 1: none. 2: bad input.")
    parser.add_argument("--version", action="version", version=pnd.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *shared: str) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        group = sub.add_argument_group("shared options")
        for option in (*shared, "overwrite"):
            group.add_argument(f"--{option}", **_SHARED[option])
        return sub.add_argument

    add = command("demo", "train, build a codebook and evaluate, on generated views", "device", "seed")
    add("--out", required=True, metavar="DIR")
    add("--steps", type=int, metavar="N", help="training steps (default: 300, in at most 36 seconds)")

    add = command("train", "train a descriptor on a folder of frames or scans, or on a textured mesh", "device", "seed")
    add("data", metavar="DATA")
    add("--out", required=True, metavar="DIR")
    add("--config", metavar="NAME_OR_FILE", help=_CONFIG)
    add("--minutes", type=float, metavar="M", help="train for this long, in place of the config's length")
    add("--steps", type=int, metavar="N", help="train for this many steps, in place of the config's length")
    add("--init", metavar="MODEL", help="fine-tune this model")
    add("--resume", action="store_true", help="go on from the last epoch in --out")

    summary = "build a codebook from images, a textured mesh or a cloud"
    add = command("codebook", summary, "camera", "focal", "masks", "voxel-size", "device", "seed")
    add(
        "data",
        metavar="DATA",
        help="a folder of images, which are reconstructed unless it has sparse/; a mesh; a cloud",
    )
    add("--out", required=True, metavar="FILE")
    add("--model", help=_MODEL)
    add("--views", type=int, metavar="N", help="synthetic views (default: 12 an image, 252 of a mesh, 32 of a cloud)")
    add("--centres", type=int, metavar="K", help="the most centres a point keeps (default: as many as it needs)")
    add("--pixels", type=int, metavar="N", help="how large a mesh appears in queries, across (default: 480)")

    add = command("locate", "find the objects that frames or clouds show, and their poses", "masks", "device", "seed")
    add("queries", nargs="+", metavar="QUERY", help="images, clouds, or folders of them")
    add("--codebook", nargs="+", action="extend", required=True, metavar="FILE", help="one for each object")
    add("--camera", metavar="cameras.txt", help="default: the codebook's if the size fits, else an estimate")
    add("--out", metavar="DIR", help="draw a picture of each query here")
    add("--json", action="store_true", help="print each query's result as a line of JSON")

    summary = "recover poses and a 3D model from a folder of frames"
    add = command("reconstruct", summary, "camera", "focal", "masks", "device", "seed")
    add("images", metavar="IMAGES", help="three or more frames of one scene")
    add("--out", required=True, metavar="DIR", help="after an interruption, the same command goes on from here")
    add("--model", help=f"{_IMAGE_MODEL}, or a file")
    add("--dense", action="store_true", help="also make dense.ply")
    add("--mesh", action="store_true", help="also make dense.ply and mesh.ply")
    add("--json", action="store_true", help="print the summary as JSON")

    add = command("evaluate", "measure precision-recall and pose accuracy", "masks", "device", "seed")
    add("data", metavar="DATA", help="a folder of images, posed depth frames, clouds or 3DMatch scenes")
    add("--out", required=True, metavar="DIR")
    add("--model", nargs="+", action="extend", help=f"one or more; {_MODEL}")
    add("--baselines", nargs="*", metavar="MODEL", help="default: the classical descriptors for that kind of data")
    add("--title", help="the report's heading (default: the folder's name)")

    add = command("match", "match two images and verify their geometry", "masks", "device", "seed")
    add("a", metavar="A")
    add("b", metavar="B")
    add("--model", help=f"{_IMAGE_MODEL}, or a file")
    add("--out", metavar="PICTURE", help="draw the matches to this PNG or JPEG")
    add("--json", action="store_true", help="print the result as JSON")

    add = command("register", "find the rigid motion from one point cloud to another", "voxel-size", "device", "seed")
    add("source", metavar="SOURCE", help="a PLY, PCD, LAS, LAZ or text file")
    add("target", metavar="TARGET")
    add("--model", help=f"{_CLOUD_MODEL}, or a file")
    add("--out", metavar="DIR", help="write the matrix, the aligned cloud and a picture here")
    add("--json", action="store_true", help="print the result as JSON")

    add = command("export", "write a model as ONNX, and check it")
    add("model", metavar="MODEL")
    add("--onnx", required=True, metavar="FILE")
    return parser


def _locate(options: dict[str, Any], as_json: bool) -> None:
    """Prints as it goes. There is an answer if any query shows an object."""
    from pointnet_desc.commands.locate import locate_each

    reasons, errors = [], []
    for result in locate_each(**options):
        print(json.dumps(result.as_json()) if as_json else "\n".join(SUMMARIES["locate"](result, options)), flush=True)
        reasons.append(result.reason)
        errors += [result.reason] * result.unusable
    if errors:
        raise InputError(f"{errors[0]}" + f" (and {len(errors) - 1} more bad queries)" * (len(errors) > 1))
    if all(reasons):
        raise NoAnswer(reasons[0] if len(reasons) == 1 else f"no object was found in {len(reasons)} queries")


def _run(command: str, options: dict[str, Any]) -> None:
    as_json = options.pop("json", False)
    if command == "locate":
        return _locate(options, as_json)
    result = getattr(pnd, command)(**options)
    if as_json:
        print(json.dumps(result.as_json()))
    if reason := getattr(result, "reason", None):
        raise NoAnswer(reason)
    if not as_json:
        print("\n".join(SUMMARIES[command](result, options)))


class _Once(logging.Filter):
    """Lets through the first record of each kind, of those that name one: a folder's frames are mostly alike."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if (kind := getattr(record, "once", None)) in self.seen:
            return False
        self.seen |= {kind} if kind else set()
        return True


def main(arguments: Sequence[str] | None = None) -> int:
    logger, handler = logging.getLogger(pnd.__name__), logging.StreamHandler()
    handler.addFilter(_Once())
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        options = vars(_parser().parse_args(arguments))
        _run(options.pop("command"), options)
    except (InputError, OSError) as error:
        print(f"pointnet-desc: {error}", file=sys.stderr)
        return 2
    except NoAnswer as error:
        print(f"pointnet-desc: no answer: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        logger.removeHandler(handler)
    return 0
