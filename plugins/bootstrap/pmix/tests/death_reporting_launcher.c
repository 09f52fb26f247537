/* death-reporting-launcher COMMAND...: a PMIx server that runs COMMAND as PE 0 of 2, lets its first
 * fence pass, and at the second reports that PE 1 has died. Open MPI 4's mpirun ends the job
 * instead. */
#define _GNU_SOURCE

#include <pmix.h>
#include <pmix_server.h>

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static pmix_proc_t survivor = {"job", 0};
static pmix_proc_t victim = {"job", 1};

static void ignore(pmix_status_t status, void* data) { (void)status, (void)data; }

static pmix_status_t on_fence(const pmix_proc_t procs[], size_t proc_count,
                              const pmix_info_t info[], size_t info_count, char* data, size_t bytes,
                              pmix_modex_cbfunc_t done, void* done_data) {
  (void)procs, (void)proc_count, (void)info, (void)info_count;
  static int fences;
  static pmix_info_t affected = {PMIX_EVENT_AFFECTED_PROC, 0, {PMIX_PROC, {.proc = &victim}}};
  if (++fences > 1) {
    return PMIx_Notify_event(PMIX_ERR_PROC_ABORTED, &victim, PMIX_RANGE_LOCAL, &affected, 1, ignore,
                             NULL);
  }
  done(PMIX_SUCCESS, data, bytes, done_data, NULL, NULL);
  return PMIX_SUCCESS;
}

static void require(pmix_status_t status) {
  if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED) abort();
}

int main(int argc, char** argv) {
  if (argc < 2) return EXIT_FAILURE;
  pmix_server_module_t host = {.fence_nb = on_fence};
  char** environment = NULL;
  setenv("PMIX_MCA_gds", "hash", 1); /* The other data stores need more job information. */
  setenv("PMIX_HOSTNAME", "here", 1);
  require(PMIx_server_init(&host, NULL, 0));
  pmix_info_t job[] = {{PMIX_JOB_SIZE, 0, {PMIX_UINT32, {.uint32 = 2}}},
                       {PMIX_NODE_MAP, 0, {PMIX_STRING, {0}}},
                       {PMIX_PROC_MAP, 0, {PMIX_STRING, {0}}}};
  require(PMIx_generate_regex("here,there", &job[1].value.data.string));
  require(PMIx_generate_ppn("0;1", &job[2].value.data.string));
  require(PMIx_server_register_nspace(survivor.nspace, 1, job, 3, NULL, NULL));
  require(PMIx_server_register_client(&survivor, getuid(), getgid(), NULL, NULL, NULL));
  require(PMIx_server_setup_fork(&survivor, &environment));
  if (fork() == 0) _exit(execve(argv[1], argv + 1, environment));
  int status = 0;
  wait(&status);
  PMIx_server_finalize();
  return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
