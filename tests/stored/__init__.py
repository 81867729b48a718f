"""What earlier versions stored, which every later one must open. Never change or remove an archive here."""
