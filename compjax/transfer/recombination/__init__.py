"""Our transfer variants, which train a classifier on samples with recombined parts."""
