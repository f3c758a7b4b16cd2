"""From the cells of files, frames and dicts to one matrix of numbers."""
