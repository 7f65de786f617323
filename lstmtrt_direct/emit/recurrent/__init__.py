"""Recurrent nodes as loops. The number of sequential steps decides the time, so several cells share each loop."""
