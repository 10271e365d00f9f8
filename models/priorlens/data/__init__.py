"""From a file or a frame to a `Dataset`. A table goes down through these stages once, and pipeline.py calls them.

1. Read: from_files.py opens a file with read*.py, and from_python.py takes a frame or an array. Both give `Parts`.
2. Survey: survey*.py finds the rows of totals, and decides whether each column holds numbers or labels.
3. Clean: clean*.py parses the cells, and leaves out the rows and columns that cannot be used.
4. Encode: encode.py turns columns into terms and `Rows`, and impute*.py imputes the missing values.
5. Dataset: dataset.py holds the rows and their folds, and distributed.py does so in Dask.

new_rows.py applies the `Encoding` of stage 4 to the rows that are to be predicted.
"""
