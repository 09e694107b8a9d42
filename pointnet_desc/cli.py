"""The command line: parse, call, print. An option that is not given takes the function's default."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import pointnet_desc as pnd
from pointnet_desc.core.errors import InputError, NoAnswer

_MODEL = "thermal (default), cae, sift, harris, resnet18, or a file"
_SHARED: dict[str, dict[str, Any]] = {
    "masks": {"metavar": "DIR", "help": "masks named like the images; features lie where they are not zero"},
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

    add = command("train", "train a descriptor on a folder of unlabelled frames", "device", "seed")
    add("data", metavar="DATA")
    add("--out", required=True, metavar="DIR")
    add("--config", metavar="NAME_OR_FILE", help="thermal (default), cae, cae-16, cae-32, or a YAML file")
    add("--minutes", type=float, metavar="M", help="train for this long, in place of the config's length")
    add("--steps", type=int, metavar="N", help="train for this many steps, in place of the config's length")
    add("--init", metavar="MODEL", help="fine-tune this model")
    add("--resume", action="store_true", help="go on from the last epoch in --out")

    add = command("codebook", "build a codebook from posed images", "masks", "device", "seed")
    add("data", metavar="DATA", help="a folder with images/, and a COLMAP text model in sparse/")
    add("--out", required=True, metavar="FILE")
    add("--model", help=_MODEL)
    add("--views", type=int, metavar="N", help="synthetic views of each image (default: 8)")
    add("--centres", type=int, metavar="K", help="the most centres a point keeps (default: 10)")

    add = command("evaluate", "measure precision-recall and pose accuracy", "masks", "device", "seed")
    add("data", metavar="DATA", help="posed images, or any folder of frames")
    add("--out", required=True, metavar="DIR")
    add("--model", nargs="+", action="extend", help=f"one or more of: {_MODEL}")
    add("--baselines", nargs="*", metavar="MODEL", help="default: sift harris cae")
    add("--title", help="the report's heading (default: the folder's name)")

    add = command("match", "match two images and verify their geometry", "masks", "device", "seed")
    add("a", metavar="A")
    add("b", metavar="B")
    add("--model", help=_MODEL)
    add("--out", metavar="PICTURE", help="draw the matches to this PNG or JPEG")
    add("--json", action="store_true", help="print the result as JSON")

    add = command("export", "write a model as ONNX, and check it")
    add("model", metavar="MODEL")
    add("--onnx", required=True, metavar="FILE")
    return parser


def _print_metrics(metrics: dict[str, Any], out: str) -> None:
    data, width = metrics["data"], max(5, *map(len, metrics["models"]))
    print(f"{data['title']}: {data['view_pairs']} pairs of views, judged by {data['truth']}")
    print(f"{'model':{width}}  patch AP    FPR95   vote AP     AUC   failed   failed rolled")
    for name, model in metrics["models"].items():
        patches, upright = model["patches"], model["upright"]
        print(
            f"{name:{width}}  {patches['average_precision']:8.2%} {patches['fpr95']:8.2%}"
            f" {model['votes']['average_precision']:9.2%} {upright['auc']:7.1%} {upright['failure_rate']:8.1%}"
            f" {model['rolled']['failure_rate']:15.1%}"
        )
    print(f"report: {Path(out) / 'report.html'}")


def _run(command: str, options: dict[str, Any]) -> None:
    as_json = options.pop("json", False)
    result = getattr(pnd, command)(**options)
    if command in ("demo", "evaluate"):
        _print_metrics(result, options["out"])
    elif command == "train":
        print(f"pairs of patches from held-out data, after {result.scores['steps']} steps:")
        for name in ("before", "after", "sift" if "sift" in result.scores else "fpfh"):
            print("  {:6}  AP {average_precision:7.2%}  FPR95 {fpr95:7.2%}".format(name, **result.scores[name]))
        print(f"model: {result.model}")
    elif command == "codebook":
        print(f"{options['out']}: {len(result.points)} points, {len(result.descriptors)} descriptors")
    elif command == "export":
        print(f"{options['onnx']}: checked against the model; the largest difference is {result:.1e}")
    else:
        if as_json:
            print(json.dumps(result.as_json()))
        if result.reason:
            raise NoAnswer(result.reason)
        if not as_json:
            print(f"{len(result.points0)} of {result.candidates} matches verified; {result.geometry} matrix:")
            print("\n".join(" ".join(f"{value:15.8g}" for value in row) for row in result.matrix))


def main(arguments: Sequence[str] | None = None) -> int:
    logger, handler = logging.getLogger(pnd.__name__), logging.StreamHandler()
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
