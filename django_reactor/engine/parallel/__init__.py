"""Steps side by side: branches take turns at the journal, and only their bodies overlap."""
