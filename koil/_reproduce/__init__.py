"""The experiments of the KOIL paper, behind `koil reproduce`."""
