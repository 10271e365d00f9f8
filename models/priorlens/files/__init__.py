"""From bytes to a frame: text, workbooks and Parquet, as people save them."""
