"""`koil serve`: a detector behind HTTP, with a journal that outlives a kill."""
