/* A minimal transport, which only carries messages. Unix datagram sockets deliver them once, whole
 * and in order, which is exactly what SEND requires. */
#define _GNU_SOURCE
#include <errno.h>
#include <isomem/abi/transport.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MESSAGE_BYTES = 32768, MOST_COMPLETIONS = 256, MESSAGES_PER_TURN = 64 };

/* The library gathers every PE's address at init. */
struct address {
  socklen_t length;
  struct sockaddr_un name;
};

/* Any process on this machine can write to our socket. So each message carries a `pass`, which is
 * an HMAC that only a holder of the job's secret can compute. */
struct header {
  int32_t from;
  uint8_t pass[ISOMEM_SIGNATURE_BYTES];
};

struct isomem_transport {
  isomem_transport_args args;
  int socket;
  struct header header;
  int was_refused;
  size_t completed;
  uint64_t cookies[MOST_COMPLETIONS];
  char* has_failed;  /* By rank. */
  int32_t failed_pe; /* A failure that progress is still to report, or -1. */
  int failed_errno;
  char message[MESSAGE_BYTES];
};

static isomem_status fail(isomem_error* error, const char* what) {
  snprintf(error->message, sizeof error->message, "%s: %s", what, strerror(errno));
  return ISOMEM_ERROR_NETWORK;
}

static void local_close(isomem_transport* self) {
  if (self->socket >= 0) close(self->socket);
  free(self->has_failed);
  free(self);
}

static isomem_status local_open(const isomem_transport_args* args, isomem_transport** out,
                                isomem_transport_capabilities* capabilities,
                                uint8_t address[ISOMEM_TRANSPORT_ADDRESS_BYTES],
                                isomem_error* error) {
  const isomem_job* job = args->job;
  isomem_transport* self = calloc(1, sizeof *self);
  if (self == NULL) return fail(error, "calloc");
  self->args = *args;
  self->failed_pe = -1;
  self->header.from = job->world->rank;
  job->services->sign(job->services->context, job->secret, sizeof job->secret, "local", 5,
                      self->header.pass);

  /* With an empty name, Linux chooses an abstract one, which leaves no file behind. */
  struct address own = {.length = sizeof own.name, .name = {.sun_family = AF_UNIX}};
  self->has_failed = calloc(job->world->count, 1);
  self->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (self->has_failed == NULL || self->socket < 0 ||
      bind(self->socket, (struct sockaddr*)&own.name, sizeof own.name.sun_family) != 0 ||
      getsockname(self->socket, (struct sockaddr*)&own.name, &own.length) != 0) {
    const isomem_status status = fail(error, "cannot open a socket");
    local_close(self);
    return status;
  }
  memcpy(address, &own, sizeof own);

  capabilities->flags = 0;
  capabilities->max_transfer_bytes = 0;
  capabilities->max_message_bytes = MESSAGE_BYTES;
  snprintf(capabilities->device, sizeof capabilities->device, "Unix sockets");
  *out = self;
  return ISOMEM_OK;
}

/* Without RMA there is nothing to register. */
static isomem_status local_register(isomem_transport* self, const isomem_memory_range* range,
                                    isomem_registration** out, isomem_remote_key* key,
                                    isomem_error* error) {
  (void)self, (void)range, (void)error;
  *out = NULL;
  key->bytes_used = 0;
  return ISOMEM_OK;
}

static void local_unregister(isomem_transport* self, isomem_registration* registration) {
  (void)self, (void)registration;
}

static int send_message(isomem_transport* self, const isomem_operation* operation) {
  struct address peer;
  memcpy(&peer, self->args.peer_address(self->args.context, operation->pe), sizeof peer);
  struct iovec parts[] = {{&self->header, sizeof self->header},
                          {operation->local, operation->bytes}};
  const struct msghdr message = {
      .msg_name = &peer.name, .msg_namelen = peer.length, .msg_iov = parts, .msg_iovlen = 2};
  return sendmsg(self->socket, &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

/* It never blocks. Isomem submits the operations that are not accepted again later. */
static isomem_status local_submit(isomem_transport* self, const isomem_operation* operations,
                                  size_t count, size_t* accepted, isomem_error* error) {
  (void)error;
  for (*accepted = 0; *accepted < count; ++*accepted) {
    const isomem_operation* operation = &operations[*accepted];
    if (self->has_failed[operation->pe]) continue;
    if (self->completed == MOST_COMPLETIONS || self->failed_pe >= 0) break;
    /* The only other kind is FLUSH, which has no PUT to wait for. */
    const int result = operation->kind == ISOMEM_OPERATION_SEND ? send_message(self, operation) : 0;
    if (result == EAGAIN) break;
    if (result == 0) {
      self->cookies[self->completed++] = operation->cookie;
    } else {
      self->has_failed[operation->pe] = 1;
      self->failed_pe = operation->pe;
      self->failed_errno = result;
    }
  }
  self->was_refused |= *accepted < count;
  return ISOMEM_OK;
}

static int is_from_our_job(const isomem_transport* self, const struct header* header) {
  unsigned difference = 0;
  for (size_t i = 0; i < sizeof header->pass; ++i) {
    difference |= header->pass[i] ^ self->header.pass[i];
  }
  return difference == 0 && header->from >= 0 && header->from < self->args.job->world->count;
}

/* Returns whether there was a message. */
static int receive_message(isomem_transport* self) {
  struct header header;
  struct iovec parts[] = {{&header, sizeof header}, {self->message, sizeof self->message}};
  struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
  const ssize_t bytes = recvmsg(self->socket, &message, 0);
  if (bytes > (ssize_t)sizeof header && is_from_our_job(self, &header)) {
    self->args.receive(self->args.context, header.from, self->message, bytes - sizeof header);
  }
  return bytes >= 0;
}

static isomem_status local_progress(isomem_transport* self, isomem_completion* completions,
                                    size_t capacity, size_t* count, int* busy, int32_t* failed_pe,
                                    isomem_error* error) {
  *count = 0;
  *failed_pe = self->failed_pe;
  *busy = self->failed_pe >= 0;
  if (self->failed_pe >= 0) {
    snprintf(error->message, sizeof error->message, "SEND to PE %d failed: %s",
             (int)self->failed_pe, strerror(self->failed_errno));
    self->failed_pe = -1;
    return ISOMEM_ERROR_NETWORK;
  }
  for (int turn = 0; turn < MESSAGES_PER_TURN && receive_message(self); ++turn) *busy = 1;
  while (*count < capacity && self->completed > 0) {
    completions[(*count)++] = (isomem_completion){.cookie = self->cookies[--self->completed]};
    *busy = 1;
  }
  return ISOMEM_OK;
}

/* The socket becomes readable when a message arrives, but not when a full peer has room again. So
 * after a refused send, Isomem must keep polling. */
static int local_prepare_to_sleep(isomem_transport* self) {
  const int has_work = self->was_refused || self->completed > 0 || self->failed_pe >= 0;
  self->was_refused = 0;
  return has_work ? -1 : self->socket;
}

const isomem_transport_plugin* isomem_transport_entry(void) {
  static const isomem_transport_plugin table = {
      .size = sizeof table,
      .abi_version = ISOMEM_ABI_VERSION,
      .name = "local",
      .version = "1.0.0",
      .description = "Unix datagram sockets, within one machine",
      .priority = 0, /* Below tcp's 10, so it is used only when named. */
      .open = local_open,
      .close = local_close,
      .register_memory = local_register,
      .unregister_memory = local_unregister,
      .submit = local_submit,
      .progress = local_progress,
      .prepare_to_sleep = local_prepare_to_sleep};
  return &table;
}
