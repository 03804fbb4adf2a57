"""Work on the database as a whole: background jobs, backup and the integrity check."""
