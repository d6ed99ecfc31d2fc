#include "metrics_server.hpp"

namespace keyjoin {

struct MetricsServer::Server {};

MetricsServer::MetricsServer(const string &, const PipelineRegistry &) {
}

MetricsServer::~MetricsServer() = default;

} // namespace keyjoin
