#pragma once

#include "connectors/postgres/pg_table.hpp"

// Reads PostgreSQL's catalog, and decides how each column is read and compared.
namespace keyjoin {

//! The current schema comes first.
vector<string> ListPgSchemas(PgConnection &connection, Deadline &deadline);

//! `numeric_as` is the type for a numeric without a precision: a DECIMAL, DOUBLE or VARCHAR.
vector<unique_ptr<LookupTable>> ListPgTables(PgConnection &connection, Deadline &deadline, const string &schema,
                                             const LogicalType &numeric_as);

} // namespace keyjoin
