#pragma once

#include "common/duckdb.hpp"

// Each connector's one entry point.
namespace keyjoin {

void RegisterFiles(ExtensionLoader &loader);
void RegisterPostgres(ExtensionLoader &loader);
void RegisterSqlite(ExtensionLoader &loader);

} // namespace keyjoin
