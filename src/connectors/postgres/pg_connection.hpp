#pragma once

#include "lookup/deadline.hpp"

#include <functional>
#include <libpq-fe.h>

namespace keyjoin {

//! libpq's keywords and their values. A later one overrides an earlier one.
using PgSettings = vector<pair<string, string>>;

struct PgParameter {
	Oid type;
	//! In PostgreSQL's binary format.
	string bytes;
};

//! An error that the server reported for a query. The connection is ready for the next one.
class PgQueryError : public StoreError {
public:
	explicit PgQueryError(const PGresult &result);
	string sqlstate;
	//! The server could not read a parameter, so the query never ran.
	bool is_about_parameter;
};

//! A libpq connection whose every wait is bounded by a Deadline. Failures are StoreErrors.
class PgConnection {
public:
	enum ResultFormat : uint8_t { TEXT = 0, BINARY = 1 };

	PgConnection(const PgSettings &settings, Deadline &deadline);
	PgConnection(const PgConnection &) = delete;
	//! Also stops a query that is still running on the server.
	~PgConnection();

	//! Calls `consume` for each part of the result, at least once. Uses no session state, so it works behind a pooler.
	void Query(const string &sql, const vector<PgParameter> &parameters, ResultFormat format, Deadline &deadline,
	           const std::function<void(const PGresult &)> &consume);

	bool IsAlive();
	int ServerVersion() const;
	bool StoresUtf8() const;

private:
	void Send(const string &sql, const vector<PgParameter> &parameters, ResultFormat format, Deadline &deadline);
	void CancelRunningQuery() noexcept;
	[[noreturn]] void ThrowConnectFailure() const;
	[[noreturn]] void ThrowBrokenConnection() const;

	std::unique_ptr<PGconn, decltype(&PQfinish)> connection {nullptr, PQfinish};
};

} // namespace keyjoin
