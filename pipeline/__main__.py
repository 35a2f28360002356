"""`vit-search COMMAND`, which is `python -m pipeline.COMMAND`."""

import runpy
import sys

from pipeline.terminal.command import exit_statuses, invocation
from pipeline.version import release
from search_spaces.yaml_file import did_you_mean
from vit.errors import InputError

COMMANDS = {
    "search": "run, resume or extend a search",
    "predict": "label images with the best model",
    "evaluate": "score one model or several on new, labelled images",
    "export": "write the model as ONNX, or for timm",
    "ui": "serve MLflow on this machine, and print the leaderboard's link",
    "report": "rebuild the report of a finished or running search",
    "train": "train one configuration, such as a search's best/params.yaml",
    "submit": "run a search on a cluster: ray, kuberay or slurm",
}


def main() -> None:
    command = sys.argv.pop(1) if sys.argv[1:] else "--help"
    if command in COMMANDS:
        runpy.run_module(f"pipeline.{command}", run_name="__main__")
    elif command == "--version":
        print(f"vit-search {release()}")
    elif command in ("--help", "-h"):
        print("vit-search finds the best small Vision Transformer for your images.\n")
        width = max(len(invocation(name)) for name in COMMANDS)
        for name, job in COMMANDS.items():
            print(f"  {invocation(name):<{width}}  {job}")
        print("\nEach takes --help. --version prints the release.")
    else:
        with exit_statuses():
            raise InputError(f"{command} is not a command. {did_you_mean(command, COMMANDS)}")


if __name__ == "__main__":
    main()
