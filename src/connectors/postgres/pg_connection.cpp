#include "connectors/postgres/pg_connection.hpp"

#include "common/text.hpp"

#include <poll.h>

namespace keyjoin {

static StoreError::Kind KindOfSqlState(const string &sqlstate) {
	// Connection failure, rollback by the server, lack of resources, a lock timeout, shutdown or cancellation, I/O.
	for (const auto *transient : {"08", "40", "53", "55P03", "57", "58"}) {
		if (sqlstate.starts_with(transient)) {
			return StoreError::UNAVAILABLE;
		}
	}
	return StoreError::REJECTED;
}

static string ErrorField(const PGresult &result, int field) {
	const auto *text = PQresultErrorField(&result, field);
	return text ? text : "";
}

PgQueryError::PgQueryError(const PGresult &result)
    : StoreError(KindOfSqlState(ErrorField(result, PG_DIAG_SQLSTATE)), ErrorField(result, PG_DIAG_MESSAGE_PRIMARY) +
                                                                           " (PostgreSQL error " +
                                                                           ErrorField(result, PG_DIAG_SQLSTATE) + ")"),
      sqlstate(ErrorField(result, PG_DIAG_SQLSTATE)),
      // The context then names the parameter, as `$1`, in every language.
      is_about_parameter(ErrorField(result, PG_DIAG_CONTEXT).find('$') != string::npos) {
}

//! libpq's message on one line, without the advice and source locations that follow it.
static string OneLine(const char *message) {
	auto lines = StringUtil::Split(message, '\n');
	std::erase_if(lines, [](auto &line) { return line.starts_with('\t') || line.starts_with("LOCATION:"); });
	return lines.empty() ? "the connection was lost" : StringUtil::Join(lines, "; ");
}

//! Drives one of libpq's connection state machines to its end.
template <class HANDLE>
static bool PollUntilReady(HANDLE *handle, PostgresPollingStatusType (*advance)(HANDLE *),
                           int (*socket_of)(const HANDLE *), const Deadline &deadline) {
	auto state = PGRES_POLLING_WRITING;
	while (state != PGRES_POLLING_OK && state != PGRES_POLLING_FAILED && socket_of(handle) >= 0) {
		deadline.WaitForSocket(socket_of(handle), state == PGRES_POLLING_READING ? POLLIN : POLLOUT);
		state = advance(handle);
	}
	return state == PGRES_POLLING_OK;
}

PgConnection::PgConnection(const PgSettings &settings, Deadline &deadline) {
	vector<const char *> keywords;
	vector<const char *> values;
	for (auto &[keyword, value] : settings) {
		keywords.push_back(keyword.c_str());
		values.push_back(value.c_str());
	}
	keywords.push_back(nullptr);
	values.push_back(nullptr);
	connection.reset(PQconnectStartParams(keywords.data(), values.data(), 0));
	PQsetNoticeProcessor(connection.get(), [](void *, const char *) {}, nullptr);
	// While connecting, the verbose message is the only place where libpq shows the SQLSTATE.
	PQsetErrorVerbosity(connection.get(), PQERRORS_VERBOSE);
	if (!PollUntilReady(connection.get(), PQconnectPoll, PQsocket, deadline)) {
		ThrowConnectFailure();
	}
	PQsetErrorVerbosity(connection.get(), PQERRORS_TERSE);
	PQsetnonblocking(connection.get(), 1);
}

PgConnection::~PgConnection() {
	if (PQtransactionStatus(connection.get()) == PQTRANS_ACTIVE) {
		CancelRunningQuery();
	}
}

void PgConnection::CancelRunningQuery() noexcept {
	const std::unique_ptr<PGcancelConn, decltype(&PQcancelFinish)> request(PQcancelCreate(connection.get()),
	                                                                       PQcancelFinish);
	const Cancellation never;
	try {
		if (PQcancelStart(request.get()) == 1) {
			PollUntilReady(request.get(), PQcancelPoll, PQcancelSocket, Deadline(never, 250ms));
		}
	} catch (...) { // NOLINT(bugprone-empty-catch): the server also stops once it writes to the closed socket
	}
}

void PgConnection::ThrowConnectFailure() const {
	const auto message = OneLine(PQerrorMessage(connection.get()));
	bool is_refusal = PQconnectionNeedsPassword(connection.get()) == 1;
	// Not authorized, a wrong password, no such database, no right to connect.
	for (const auto *sqlstate : {" 28000: ", " 28P01: ", " 3D000: ", " 42501: "}) {
		is_refusal |= message.find(sqlstate) != string::npos;
	}
	throw StoreError(is_refusal ? StoreError::REJECTED : StoreError::UNAVAILABLE, message);
}

void PgConnection::ThrowBrokenConnection() const {
	throw StoreError(StoreError::UNAVAILABLE, OneLine(PQerrorMessage(connection.get())));
}

void PgConnection::Send(const string &sql, const vector<PgParameter> &parameters, ResultFormat format,
                        Deadline &deadline) {
	vector<Oid> types;
	vector<const char *> values;
	vector<int> lengths;
	for (auto &parameter : parameters) {
		types.push_back(parameter.type);
		values.push_back(parameter.bytes.data());
		lengths.push_back(NumericCast<int>(parameter.bytes.size()));
	}
	const vector<int> formats(parameters.size(), BINARY);
	if (PQsendQueryParams(connection.get(), sql.c_str(), NumericCast<int>(parameters.size()), types.data(),
	                      values.data(), lengths.data(), formats.data(), format) == 0 ||
	    PQsetChunkedRowsMode(connection.get(), STANDARD_VECTOR_SIZE) == 0) {
		ThrowBrokenConnection();
	}
	for (int unsent = PQflush(connection.get()); unsent != 0; unsent = PQflush(connection.get())) {
		if (unsent < 0) {
			ThrowBrokenConnection();
		}
		deadline.WaitForSocket(PQsocket(connection.get()), POLLIN | POLLOUT);
		if (PQconsumeInput(connection.get()) == 0) {
			ThrowBrokenConnection();
		}
	}
}

void PgConnection::Query(const string &sql, const vector<PgParameter> &parameters, ResultFormat format,
                         Deadline &deadline, const std::function<void(const PGresult &)> &consume) {
	Send(sql, parameters, format, deadline);
	optional<PgQueryError> failure;
	bool is_complete = false;
	while (true) {
		while (PQisBusy(connection.get()) == 1) {
			deadline.WaitForSocket(PQsocket(connection.get()), POLLIN);
			if (PQconsumeInput(connection.get()) == 0 && !failure) {
				ThrowBrokenConnection();
			}
		}
		const std::unique_ptr<PGresult, decltype(&PQclear)> result(PQgetResult(connection.get()), PQclear);
		if (!result) {
			break;
		}
		const auto status = PQresultStatus(result.get());
		if (status == PGRES_TUPLES_CHUNK || status == PGRES_TUPLES_OK) {
			is_complete = status == PGRES_TUPLES_OK;
			consume(*result);
		} else if (!ErrorField(*result, PG_DIAG_SQLSTATE).empty()) {
			failure.emplace(*result);
		} else {
			is_complete = false;
			break;
		}
	}
	if (failure) {
		throw PgQueryError(*failure);
	}
	if (!is_complete) {
		ThrowBrokenConnection();
	}
}

bool PgConnection::IsAlive() {
	// An idle server says nothing, except to hang up.
	pollfd watched {PQsocket(connection.get()), POLLIN, 0};
	return poll(&watched, 1, 0) == 0;
}

int PgConnection::ServerVersion() const {
	return PQserverVersion(connection.get());
}

bool PgConnection::StoresUtf8() const {
	const auto *encoding = PQparameterStatus(connection.get(), "server_encoding");
	return encoding && string_view(encoding) == "UTF8";
}

} // namespace keyjoin
