"""What a run keeps on disk: the folder, the store, cached state, the journal and pending output."""
