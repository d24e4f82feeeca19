/* Preloaded, it makes calls on the paths below one folder fail with EIO. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char root[4096];
static _Atomic long seen;
static long first, count;

/* Of the calls below `folder` from now on, `how_many` fail, beginning with the one of number `from`. */
void fail(const char *folder, long from, long how_many) {
    snprintf(root, sizeof root, "%s", folder);
    seen = 0, first = from, count = how_many;
}

/* Ends that, and returns the number of calls. */
long mend(void) {
    count = 0;
    return seen;
}

static int is_hit(long descriptor, long name) {
    char link[64], found[4096] = "";
    const char *path = (const char *)name;
    if (!count) return 0;
    if (!path || *path != '/') {
        snprintf(link, sizeof link, "/proc/self/fd/%d", (int)descriptor);
        if (readlink(link, found, sizeof found - 1) < 0) return 0;
        path = found;
    }
    if (strncmp(path, root, strlen(root))) return 0;
    long number = seen++;
    return number >= first && number < first + count;
}

/* Every argument of these calls travels as one word. */
typedef long (*call)(long, long, long, long, long, long);
#define WRAP(name, descriptor, path, failure)                                                  \
    long wrapped_##name(long a, long b, long c, long d, long e, long f) __asm__(#name);        \
    long wrapped_##name(long a, long b, long c, long d, long e, long f) {                      \
        static call real;                                                                      \
        if (!real) real = (call)dlsym(RTLD_NEXT, #name);                                       \
        return is_hit(descriptor, path) ? (errno = EIO, failure) : real(a, b, c, d, e, f);     \
    }
#define BY_PATH(name) WRAP(name, -1, a, -1)
#define BY_FILE(name) WRAP(name, a, 0, -1)
#define BY_BOTH(name) WRAP(name, a, b, -1)

BY_PATH(open) BY_PATH(open64) BY_PATH(stat64) BY_PATH(lstat64) BY_PATH(statfs64) BY_PATH(mkdir) BY_PATH(rename)
BY_PATH(chmod) BY_PATH(unlink) BY_PATH(rmdir)
BY_BOTH(openat) BY_BOTH(openat64) BY_BOTH(statx) BY_BOTH(fstatat64) BY_BOTH(renameat2) BY_BOTH(unlinkat)
BY_FILE(fstat) BY_FILE(fstat64) BY_FILE(read) BY_FILE(pread) BY_FILE(pread64) BY_FILE(preadv) BY_FILE(preadv64)
BY_FILE(write) BY_FILE(writev) BY_FILE(pwrite) BY_FILE(pwrite64) BY_FILE(lseek64) BY_FILE(ftruncate64) BY_FILE(fsync)
BY_FILE(fdatasync) BY_FILE(flock)
WRAP(opendir, -1, a, 0) WRAP(realpath, -1, a, 0) WRAP(readdir64, *(int *)a, 0, 0)
WRAP(mmap, e, 0, -1) WRAP(mmap64, e, 0, -1)
