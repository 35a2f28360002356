"""The commands of vit-search, and the work behind them."""
