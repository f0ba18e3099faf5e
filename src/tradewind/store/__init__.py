"""All SQL, and the migrations. Each module has the queries for one kind of record; `database` opens the store."""
