"""`sanitize`: relabel the rows that their nearest neighbours outvote."""
