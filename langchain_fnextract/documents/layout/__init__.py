"""Convert positioned text, from a PDF or from OCR, to text in reading order with its tables."""
