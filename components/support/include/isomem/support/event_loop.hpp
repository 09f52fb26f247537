// Boost.Asio's event loop. Include this before any other header of Asio, and link Boost::headers.
#pragma once

// Each of our loops runs in one thread, so handlers need no fences, which ThreadSanitizer rejects.
#define BOOST_ASIO_DISABLE_FENCED_BLOCK
#define BOOST_ASIO_NO_DEPRECATED

#include <utility>  // Older versions of Asio use std::exchange without including it.

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>

namespace isomem::support {

using EventLoop = boost::asio::io_context;

// A descriptor that is registered with a loop, and closed by its destructor.
using AsyncDescriptor = boost::asio::posix::basic_stream_descriptor<EventLoop::executor_type>;

// Has the loop call `handler` once, when `descriptor` is readable. It is not called if the wait is
// cancelled, but it may run just after another handler has closed the descriptor.
template <class Handler>
void when_readable(AsyncDescriptor& descriptor, Handler handler) {
  descriptor.async_wait(AsyncDescriptor::wait_read,
                        [handler = std::move(handler)](const boost::system::error_code& error) {
                          if (!error) handler();
                        });
}

}  // namespace isomem::support
