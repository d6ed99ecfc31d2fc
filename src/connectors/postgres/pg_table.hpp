#pragma once

#include "connectors/postgres/pg_binary.hpp"
#include "connectors/postgres/pg_connection.hpp"
#include "lookup/sql_table.hpp"

namespace keyjoin {

struct PgColumn {
	//! The type in which the value arrives, or its elements if the column is an array.
	PgOid read_type = PgOid::TEXT;
	//! The type that a result must report for the column. Another means that the table was altered.
	Oid result_type = 0;
	//! The type in which keys travel.
	PgOid key_type = PgOid::TEXT;
	//! SQL that turns the SQL of a key into a value of the column's type, or NULL. Absent if it already is one.
	std::function<string(const string &)> convert_key;
};

class PgTable : public SqlTable {
public:
	unique_ptr<LookupScan> Plan(const LookupOffer &offer) const override;

	//! Beside `columns`.
	vector<PgColumn> pg_columns;
};

class PgReader : public LookupReader {
public:
	PgReader(const PgSettings &settings, Deadline &deadline) : connection(settings, deadline) {
	}

	void Fetch(const LookupRequest &request, RowPages &rows) override;
	bool IsAlive() override {
		return connection.IsAlive();
	}

	PgConnection connection;

private:
	void FetchKeys(const LookupRequest &request, idx_t begin, idx_t end, RowPages &rows);
};

} // namespace keyjoin
