"""How long each page takes on a farm with a long history, a huge run and a huge log."""
