#include "lookup/catalog/read_only_catalog.hpp"

#include "common/error.hpp"
#include "duckdb/planner/logical_operator.hpp"

namespace keyjoin {

void RefuseChange(const Catalog &catalog) {
	throw NamedError("UNSUPPORTED_FEATURE.WRITE", {catalog.GetName()});
}

unique_ptr<LogicalOperator> ReadOnlyCatalog::BindCreateIndex(Binder &, CreateStatement &, TableCatalogEntry &,
                                                             unique_ptr<LogicalOperator>) {
	RefuseChange(*this);
}

} // namespace keyjoin
