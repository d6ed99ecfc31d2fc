#pragma once

#include <functional>
#include <memory>
#include <string>

// Apart from DuckDB's headers, as cpp-httplib's are as slow to compile.
namespace keyjoin {

struct HttpAnswer {
	int status;
	std::string content_type;
	std::string body;
};

//! Answers GET requests on threads of its own, until it is destroyed.
class HttpEndpoint {
public:
	explicit HttpEndpoint(std::function<HttpAnswer(const std::string &path)> answer);
	HttpEndpoint(const HttpEndpoint &) = delete;
	~HttpEndpoint();

	//! False if the address cannot be had.
	bool Listen(const std::string &host, int port);

private:
	struct State;
	std::unique_ptr<State> state;
};

} // namespace keyjoin
