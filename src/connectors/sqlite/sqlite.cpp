#include "common/external_access.hpp"
#include "common/local_files.hpp"
#include "common/text.hpp"
#include "connectors/connectors.hpp"
#include "connectors/sqlite/sqlite_values.hpp"
#include "duckdb/common/file_system.hpp"
#include "lookup/catalog/lookup_database.hpp"

namespace keyjoin {

namespace {
struct SqliteScan : SqlScan {
	explicit SqliteScan(const SqlTable &table) : table(table) {
	}
	const SqlTable &table;
};

class SqliteTable : public SqlTable {
public:
	unique_ptr<LookupScan> Plan(const LookupOffer &offer) const override {
		static constexpr int64_t KEYS_PER_INDEX_SCAN = 1000;
		auto scan = make_uniq<SqliteScan>(*this);
		FillScan(*scan, offer);
		scan->max_parameter_rows = scan->reads_whole_table ? NumericLimits<int32_t>::Maximum() : KEYS_PER_INDEX_SCAN;
		return scan;
	}
};

class SqliteReader : public LookupReader {
public:
	explicit SqliteReader(const string &path) : connection(path) {
	}

	void Fetch(const LookupRequest &request, RowPages &rows) override {
		auto &scan = static_cast<const SqliteScan &>(request.scan);
		const auto statement = Prepare(scan, request);
		request.metrics.Add("source.queries", 1);
		while (connection.Step(*statement, request.deadline)) {
			const auto row = rows.AddRow();
			for (idx_t column = 0; column < scan.read_schema.size(); column++) {
				if (!ReadSqliteValue(*statement, static_cast<int>(column), rows.Page().data[column], row)) {
					ThrowMisfit(*statement, column, scan.read_schema[column]);
				}
			}
		}
	}

	bool IsAlive() override {
		return !connection.HasMoved();
	}

	SqliteConnection connection;

private:
	SqliteStatement Prepare(const SqliteScan &scan, const LookupRequest &request) {
		SqlConditions conditions;
		vector<Value> parameters;
		const auto add_parameter = [&](Value value) {
			parameters.push_back(std::move(value));
			return "?";
		};
		scan.table.AddFilters(scan, conditions, [&](idx_t, const Value &value) { return add_parameter(value); });
		const auto keys = scan.table.ComparedKeys(scan, request, conditions);
		// More keys than fit only happen without an index, where the table is read whole either way.
		if (!keys.empty() && parameters.size() + keys.size() * request.keys.size() <= connection.MaxParameters()) {
			string key_rows;
			for (idx_t row = 0; row < request.keys.size(); row++) {
				key_rows += row == 0 ? "(" : ", (";
				key_rows +=
				    JoinWith(keys, ", ", [&](idx_t key) { return add_parameter(request.keys.GetValue(key, row)); });
				key_rows += ")";
			}
			const auto columns = JoinWith(
			    keys, ", ", [&](idx_t key) { return scan.table.sql_columns[scan.key_columns[key]].compare_sql; });
			// Straight against VALUES, SQLite would not use an index for several columns.
			conditions.Add("(" + columns + ") IN (SELECT * FROM (VALUES " + key_rows + "))");
		}
		auto statement = connection.Prepare(conditions.Query(scan), request.deadline);
		for (idx_t i = 0; i < parameters.size(); i++) {
			BindSqliteValue(*statement, static_cast<int>(i + 1), parameters[i]);
		}
		return statement;
	}

	[[noreturn]] static void ThrowMisfit(sqlite3_stmt &statement, idx_t position, const LookupColumn &column) {
		const auto *text = const_char_ptr_cast(sqlite3_column_text(&statement, static_cast<int>(position)));
		throw StoreError(StoreError::BAD_REPLY, "column " + column.name + " holds " +
		                                            QuoteLiteral(Excerpt(text ? text : "")) +
		                                            ", which is not stored as " + column.type.ToString());
	}
};

class SqliteDatabase : public LookupDatabase {
public:
	explicit SqliteDatabase(string path) : path(std::move(path)) {
	}

	unique_ptr<LookupReader> Connect(Deadline &) const override {
		return make_uniq<SqliteReader>(path);
	}

	vector<string> ListSchemas(LookupReader &reader, Deadline &deadline) const override {
		// Opening reads nothing, and ATTACH should fail for a file that is no database.
		static_cast<SqliteReader &>(reader).connection.QueryText("PRAGMA schema_version", {}, deadline);
		return {DEFAULT_SCHEMA};
	}

	vector<unique_ptr<LookupTable>> ListTables(LookupReader &reader, Deadline &deadline,
	                                           const string &) const override {
		static constexpr const char *TABLES_SQL =
		    "SELECT name, type FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'";
		auto &connection = static_cast<SqliteReader &>(reader).connection;
		vector<unique_ptr<LookupTable>> tables;
		for (auto &row : connection.QueryText(TABLES_SQL, {}, deadline)) {
			try {
				tables.push_back(Describe(connection, deadline, row[0], row[1] == "view"));
			} catch (const StoreError &error) {
				// A broken view, or a virtual table whose module we lack, must not hide the other tables.
				if (error.kind != StoreError::REJECTED) {
					throw;
				}
			}
		}
		return tables;
	}

private:
	static unique_ptr<LookupTable> Describe(SqliteConnection &connection, const Deadline &deadline, const string &name,
	                                        bool is_view) {
		static constexpr const char *COLUMNS_SQL = R"(
			SELECT name, type, pk = 1 OR cid IN (
				SELECT part.cid FROM pragma_index_list(?1) AS list, pragma_index_info(list.name) AS part WHERE part.seqno = 0)
			FROM pragma_table_xinfo(?1) WHERE hidden <> 1)";
		auto table = make_uniq<SqliteTable>();
		table->name = name;
		table->from_sql = QuoteIdentifier(name) + " AS t";
		for (auto &row : connection.QueryText(COLUMNS_SQL, {name}, deadline)) {
			const auto mapped = MapDeclaredType(row[1]);
			// Qualified, because SQLite reads an unknown bare "name" as a string.
			const auto sql = "t." + QuoteIdentifier(row[0]);
			table->columns.push_back({row[0], mapped.type});
			table->sql_columns.push_back({.read_sql = sql,
			                              .compare_sql = mapped.compares_as_text ? "CAST(" + sql + " AS TEXT)" : sql,
			                              .comparability = mapped.comparability,
			                              .is_indexed = !mapped.compares_as_text && (is_view || row[2] == "1")});
		}
		return table;
	}

	const string path;
};
} // namespace

static shared_ptr<LookupDatabase> OpenSqlite(ClientContext &context, const string &location, Options &) {
	// Absolute, so that SQLite never takes it for a URI or for `:memory:`.
	const auto path = NormalizedPath(FileSystem::GetFileSystem(context).ExpandPath(location)).string();
	RequireExternalAccess(context, path);
	return make_shared_ptr<SqliteDatabase>(path);
}

void RegisterSqlite(ExtensionLoader &loader) {
	RegisterDatabaseConnector(loader, {{}, OpenSqlite});
}

} // namespace keyjoin
