COMMANDS = {
    "search": "run, resume or extend a search",
}

if __name__ == "__main__":
    print("vit-search finds the best small Vision Transformer for your images.\n")
    for name, job in COMMANDS.items():
        print(f"  python -m pipeline.{name:<9}{job}")
    print("\nEach takes --help.")
