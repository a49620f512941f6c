"""JPEG files: their headers, and a decoder that reads one Huffman stream in many vector lanes at once."""
