"""What each stage of a search decides. Each does only what the journal shows to be missing."""
