#include "connectors/mysql/mysql_connection.hpp"

#include <dlfcn.h>
#include <errmsg.h>
#include <filesystem>
#include <mysqld_error.h>
#include <poll.h>
#include <sys/socket.h>

namespace keyjoin {

[[noreturn]] static void ThrowMysqlError(unsigned code, const char *message) {
	// The last two are MySQL's own: a query that ran too long, and an idle client that was disconnected.
	static constexpr std::array TRANSIENT {CR_CONNECTION_ERROR,
	                                       CR_CONN_HOST_ERROR,
	                                       CR_UNKNOWN_HOST,
	                                       CR_SERVER_GONE_ERROR,
	                                       CR_SERVER_LOST,
	                                       CR_SERVER_HANDSHAKE_ERR,
	                                       CR_SERVER_LOST_EXTENDED,
	                                       CR_ERR_NET_READ,
	                                       CR_ERR_NET_WRITE,
	                                       ER_CON_COUNT_ERROR,
	                                       ER_TOO_MANY_USER_CONNECTIONS,
	                                       ER_USER_LIMIT_REACHED,
	                                       ER_SERVER_SHUTDOWN,
	                                       ER_LOCK_WAIT_TIMEOUT,
	                                       ER_LOCK_DEADLOCK,
	                                       ER_QUERY_INTERRUPTED,
	                                       ER_CONNECTION_KILLED,
	                                       ER_OUT_OF_RESOURCES,
	                                       ER_NET_READ_ERROR,
	                                       ER_NET_READ_INTERRUPTED,
	                                       ER_NET_ERROR_ON_WRITE,
	                                       ER_NET_WRITE_INTERRUPTED,
	                                       ER_NEED_REPREPARE,
	                                       ER_STATEMENT_TIMEOUT,
	                                       3024,
	                                       4031};
	// One code stands for both a refused certificate and a broken connection.
	const string_view text = message;
	const bool is_broken_tls = code == CR_SSL_CONNECTION_ERROR && text.find("ertificate") == string_view::npos &&
	                           text.find("required") == string_view::npos &&
	                           text.find("erification") == string_view::npos;
	const bool is_transient = is_broken_tls || std::ranges::count(TRANSIENT, static_cast<int>(code)) > 0;
	throw StoreError(is_transient ? StoreError::UNAVAILABLE : StoreError::REJECTED,
	                 string(text) + " (MySQL error " + to_string(code) + ")");
}

template <class RESULT, class HANDLE, class... PARAMETERS, class... ARGUMENTS>
RESULT MysqlConnection::Run(const Deadline &deadline, int (*start)(RESULT *, HANDLE *, PARAMETERS...),
                            int (*resume)(RESULT *, HANDLE *, int), HANDLE *handle, ARGUMENTS... arguments) {
	RESULT result {};
	int awaited = start(&result, handle, arguments...);
	try {
		while (awaited != 0) {
			const auto events =
			    ((awaited & MYSQL_WAIT_READ) != 0 ? POLLIN : 0) | ((awaited & MYSQL_WAIT_WRITE) != 0 ? POLLOUT : 0);
			deadline.WaitForSocket(mysql_get_socket(connection.get()), static_cast<int16_t>(events));
			awaited = resume(&result, handle, awaited & (MYSQL_WAIT_READ | MYSQL_WAIT_WRITE));
		}
	} catch (...) {
		// The suspended call holds memory until it returns.
		while (awaited != 0) {
			shutdown(mysql_get_socket(connection.get()), SHUT_RDWR);
			awaited = resume(&result, handle, MYSQL_WAIT_TIMEOUT);
		}
		throw;
	}
	return result;
}

//! The library's callback is not told its connection.
static thread_local MYSQL *connecting = nullptr;

static int AcceptAnyCertificate(void *, unsigned) {
	connecting->net.tls_verify_status = MARIADB_TLS_VERIFY_OK;
	return 0;
}

//! Login methods are plugins, which the library would look for where it was first installed.
static string PluginFolder() {
	Dl_info library {};
	dladdr(mysql_get_client_info(), &library);
	return (std::filesystem::path(library.dli_fname ? library.dli_fname : "").parent_path() / "plugin").string();
}

void MysqlConnection::Configure(const MysqlSettings &settings) {
	const auto set = [&](mysql_option option, const void *value) {
		mysql_options(connection.get(), option, value);
	};
	const unsigned protocol = settings.socket.empty() ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;
	set(MYSQL_PLUGIN_DIR, PluginFolder().c_str());
	const unsigned no_local_files = 0;
	// Only while it verifies does the library refuse a server without TLS before it logs in.
	const auto verifies =
	    static_cast<my_bool>(settings.ssl_mode == "verify_identity" || settings.ssl_mode == "required");
	if (settings.ssl_mode == "required") {
		connecting = connection.get();
		mysql_optionsv(connection.get(), MARIADB_OPT_TLS_VERIFICATION_CALLBACK, AcceptAnyCertificate);
	}
	const auto uses_tls = static_cast<my_bool>(settings.ssl_mode != "disabled");
	set(MYSQL_OPT_NONBLOCK, nullptr);
	set(MYSQL_OPT_PROTOCOL, &protocol);
	set(MYSQL_OPT_LOCAL_INFILE, &no_local_files);
	set(MYSQL_SET_CHARSET_NAME, "utf8mb4");
	set(MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verifies);
	set(MYSQL_OPT_SSL_ENFORCE, &uses_tls);
	for (auto &[option, path] : {pair {MYSQL_OPT_SSL_CA, settings.ssl_ca}, pair {MYSQL_OPT_SSL_CERT, settings.ssl_cert},
	                             pair {MYSQL_OPT_SSL_KEY, settings.ssl_key}}) {
		if (!path.empty()) {
			set(option, path.c_str());
		}
	}
	mysql_options4(connection.get(), MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "keyjoin");
}

MysqlConnection::MysqlConnection(const MysqlSettings &settings, const Deadline &deadline) {
	// Under a global autocommit = 0 the session would keep its first snapshot, and sql_select_limit would cut answers.
	static constexpr string_view SESSION_SQL = "SET time_zone = '+00:00', sql_mode = '', autocommit = 1, "
	                                           "sql_auto_is_null = 0, sql_select_limit = 18446744073709551615,"
	                                           " NAMES utf8mb4";
	[[maybe_unused]] static const auto INITIALIZED = mysql_library_init(0, nullptr, nullptr);
	connection.reset(mysql_init(nullptr));
	Configure(settings);
	auto *handle = connection.get();
	const auto or_null = [](const string &text) {
		return text.empty() ? nullptr : text.c_str();
	};
	if (!Run(deadline, mysql_real_connect_start, mysql_real_connect_cont, handle, settings.host.c_str(),
	         or_null(settings.user), settings.password.c_str(), or_null(settings.database), settings.port,
	         or_null(settings.socket), 0UL) ||
	    Run(deadline, mysql_real_query_start, mysql_real_query_cont, handle, SESSION_SQL.data(), SESSION_SQL.size()) !=
	        0) {
		ThrowMysqlError(mysql_errno(handle), mysql_error(handle));
	}

	is_between_queries = true;
}

MysqlConnection::~MysqlConnection() {
	// Closing would first read the rest of a reply.
	if (!is_between_queries) {
		shutdown(mysql_get_socket(connection.get()), SHUT_RDWR);
	}
}

bool MysqlConnection::IsAlive() {
	pollfd watched {mysql_get_socket(connection.get()), POLLIN, 0};
	return poll(&watched, 1, 0) == 0;
}

void MysqlConnection::CheckStatement(int status) const {
	if (status != 0) {
		ThrowMysqlError(mysql_stmt_errno(statement.get()), mysql_stmt_error(statement.get()));
	}
}

//! Anew for each query: a kept statement would hide a column that has changed its type.
void MysqlConnection::Prepare(const string &sql, const Deadline &deadline) {
	if (statement) {
		Run(deadline, mysql_stmt_close_start, mysql_stmt_close_cont, statement.release());
	}
	statement.reset(mysql_stmt_init(connection.get()));
	CheckStatement(
	    Run(deadline, mysql_stmt_prepare_start, mysql_stmt_prepare_cont, statement.get(), sql.data(), sql.size()));
}

static MYSQL_BIND BindingOf(MysqlValue &value) {
	MYSQL_BIND binding {};
	binding.buffer_type = value.type;
	binding.is_unsigned = static_cast<my_bool>(value.is_unsigned);
	binding.buffer = value.bytes.data();
	binding.buffer_length = value.bytes.size();
	binding.length = &value.size;
	binding.is_null = &value.is_null;
	return binding;
}

static vector<MYSQL_BIND> BindingsOf(vector<MysqlValue> &values) {
	vector<MYSQL_BIND> bindings;
	std::ranges::transform(values, std::back_inserter(bindings), BindingOf);
	return bindings;
}

bool MysqlConnection::FetchRow(vector<MysqlValue> &row, const Deadline &deadline) {
	const auto status = Run(deadline, mysql_stmt_fetch_start, mysql_stmt_fetch_cont, statement.get());
	if (status != MYSQL_DATA_TRUNCATED) {
		CheckStatement(status == MYSQL_NO_DATA ? 0 : status);
		return status == 0;
	}
	for (unsigned column = 0; column < row.size(); column++) {
		if (auto &value = row[column]; value.is_null == 0 && value.size > value.bytes.size()) {
			value.bytes.resize(2 * value.size);
			auto binding = BindingOf(value);
			CheckStatement(mysql_stmt_fetch_column(statement.get(), &binding, column, 0));
		}
	}
	CheckStatement(mysql_stmt_bind_result(statement.get(), BindingsOf(row).data()));
	return true;
}

void MysqlConnection::Query(const string &sql, vector<MysqlValue> &parameters, vector<MysqlValue> &row,
                            const Deadline &deadline,
                            const std::function<void(std::span<const MYSQL_FIELD>)> &on_fields,
                            const std::function<void()> &on_row) {
	static constexpr idx_t FIRST_BUFFER_BYTES = 256;
	is_between_queries = false;
	Prepare(sql, deadline);
	CheckStatement(parameters.empty() ? 0 : mysql_stmt_bind_param(statement.get(), BindingsOf(parameters).data()));
	CheckStatement(Run(deadline, mysql_stmt_execute_start, mysql_stmt_execute_cont, statement.get()));
	if (mysql_stmt_field_count(statement.get()) != row.size()) {
		throw StoreError(StoreError::BAD_REPLY, "the result has other columns than the query");
	}
	on_fields({mariadb_stmt_fetch_fields(statement.get()), row.size()});
	for (auto &value : row) {
		value.bytes.resize(FIRST_BUFFER_BYTES);
	}
	CheckStatement(mysql_stmt_bind_result(statement.get(), BindingsOf(row).data()));
	while (FetchRow(row, deadline)) {
		on_row();
	}
	is_between_queries = true;
}

vector<vector<string>> MysqlConnection::QueryText(const string &sql, const vector<string> &parameters,
                                                  idx_t column_count, const Deadline &deadline) {
	vector<MysqlValue> values;
	for (auto &text : parameters) {
		values.push_back({.bytes = text, .size = text.size()});
	}
	vector<MysqlValue> row(column_count);
	vector<vector<string>> rows;
	Query(
	    sql, values, row, deadline, [](auto) {},
	    [&] {
		    auto &texts = rows.emplace_back();
		    for (auto &value : row) {
			    texts.emplace_back(value.is_null != 0 ? "" : value.Text());
		    }
	    });
	return rows;
}

} // namespace keyjoin
