"""Read the labelled files of other tools and of published datasets as the rows of a long table."""
