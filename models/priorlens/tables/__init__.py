"""Reading tables as people save them: text, Excel workbooks and Parquet."""
