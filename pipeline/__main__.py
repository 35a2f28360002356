COMMANDS = {
    "search": "run, resume or extend a search",
    "ui": "serve MLflow on loopback and print the leaderboard's link",
    "report": "rebuild the report of a finished or running search",
    "train": "train one configuration, such as a search's best/params.yaml",
    "predict": "label images with the best model",
    "submit": "run a search on a cluster: ray, kuberay or slurm",
}

if __name__ == "__main__":
    print("vit-search finds the best small Vision Transformer for your images.\n")
    for name, job in COMMANDS.items():
        print(f"  python -m pipeline.{name:<9}{job}")
    print("\nEach takes --help.")
