/* dxc.exe ARGS...: compiles each .hlsl file in the current folder, on every core, and prints how many passed. */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

/* MinGW has no dxcapi.h, so methods are called by their places in their interfaces. */
#define METHOD(object, place, Result, ...) ((Result(*)(void *, ##__VA_ARGS__))(*(void ***)(object))[place])
enum { RELEASE = 2, COMPILE = 3, GET_STATUS = 3, GET_ERRORS = 5, GET_POINTER = 3, GET_SIZE = 4 };

static const GUID COMPILER = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
static const GUID ICOMPILER3 = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
static const GUID IRESULT = {0xcedb484a, 0xd4e9, 0x445a, {0xb9, 0x91, 0xca, 0x21, 0xca, 0x15, 0x7d, 0xc2}};

typedef struct {
    char *text;
    SIZE_T len;
    UINT code_page;
} Source;

static HRESULT (*create)(const GUID *, const GUID *, void **);
static wchar_t **args;
static UINT arg_count;
static volatile LONG claimed, passed;

static void compile(void *compiler, const char *name) {
    FILE *file = fopen(name, "rb");
    if (!file) return;
    fseek(file, 0, SEEK_END);
    Source source = {NULL, ftell(file), CP_UTF8};
    rewind(file);
    source.text = malloc(source.len);
    source.len = fread(source.text, 1, source.len, file);
    fclose(file);

    void *result = NULL, *errors = NULL;
    HRESULT status = METHOD(compiler, COMPILE, HRESULT, Source *, wchar_t **, UINT, void *, const GUID *, void **)(
        compiler, &source, args, arg_count, NULL, &IRESULT, &result);
    free(source.text);
    if (FAILED(status)) return;
    METHOD(result, GET_STATUS, HRESULT, HRESULT *)(result, &status);
    if (SUCCEEDED(status)) {
        InterlockedIncrement(&passed);
    } else if (SUCCEEDED(METHOD(result, GET_ERRORS, HRESULT, void **)(result, &errors)) && errors) {
        int len = METHOD(errors, GET_SIZE, SIZE_T)(errors);
        fprintf(stderr, "%s: %.*s\n", name, len, METHOD(errors, GET_POINTER, char *)(errors));
    }
    METHOD(result, RELEASE, ULONG)(result);
}

/* Every thread walks the folder, and compiles the files whose numbers it claims. */
static DWORD WINAPI work(void *unused) {
    void *compiler;
    WIN32_FIND_DATAA found;
    HANDLE walk = FindFirstFileA("*.hlsl", &found);
    if (walk == INVALID_HANDLE_VALUE || FAILED(create(&COMPILER, &ICOMPILER3, &compiler))) return 1;
    LONG number = 0, mine = InterlockedIncrement(&claimed);
    do {
        if (++number != mine) continue;
        compile(compiler, found.cFileName);
        mine = InterlockedIncrement(&claimed);
    } while (FindNextFileA(walk, &found));
    return 0;
}

int wmain(int count, wchar_t **words) {
    args = words + 1;
    arg_count = count - 1;
    create = (void *)GetProcAddress(LoadLibraryA("dxcompiler.dll"), "DxcCreateInstance");
    if (!create) return fputs("dxcompiler.dll did not load\n", stderr), 1;

    HANDLE threads[MAXIMUM_WAIT_OBJECTS];
    DWORD cores = min(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), MAXIMUM_WAIT_OBJECTS);
    for (DWORD core = 0; core < cores; core++) threads[core] = CreateThread(NULL, 0, work, NULL, 0, NULL);
    WaitForMultipleObjects(cores, threads, TRUE, INFINITE);
    printf("%ld", passed);
    return 0;
}
