#pragma once

#include "connectors/mysql/mysql_connection.hpp"
#include "lookup/sql_table.hpp"

namespace keyjoin {

class MysqlTable : public SqlTable {
public:
	unique_ptr<LookupScan> Plan(const LookupOffer &offer) const override;

	//! Beside `columns`: the SQL of a parameter that is compared with the column.
	vector<string> placeholders;
};

class MysqlReader : public LookupReader {
public:
	MysqlReader(const MysqlSettings &settings, const Deadline &deadline) : connection(settings, deadline) {
	}

	void Fetch(const LookupRequest &request, RowPages &rows) override;
	bool IsAlive() override {
		return connection.IsAlive();
	}

	MysqlConnection connection;
};

//! Reads the catalog, and decides how each column is read and compared.
vector<unique_ptr<LookupTable>> ListMysqlTables(MysqlConnection &connection, const Deadline &deadline,
                                                const string &schema);

} // namespace keyjoin
