"""What proposes candidates: the tower, and the counted sources beside it."""
