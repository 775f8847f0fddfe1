"""How well detections agree with labels: the scores, and pictures of them."""
