#pragma once

#include "net/curl_handle.hpp"

namespace keyjoin {

//! GET requests on one keep-alive connection. It follows no redirect, which could take the headers to another host.
class HttpClient {
public:
	//! Each header is `Name: value`.
	HttpClient(const TlsFiles &tls, const vector<string> &headers);

	//! The body, valid until the next call, or nothing for 404.
	//! Any other status than 200 is a StoreError, which is transient for 429 and 5xx.
	optional<string_view> Get(const string &url, const Deadline &deadline);
	//! Of the last reply, whatever its status.
	string_view Body() const {
		return body;
	}
	void UseBasicAuthentication(const string &user, const string &password);

private:
	std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> header_list {nullptr, curl_slist_free_all};
	string body;
	bool has_whole_header = false;
	CurlHandle curl;
};

} // namespace keyjoin
