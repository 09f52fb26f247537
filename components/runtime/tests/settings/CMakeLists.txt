include(FakePlugins.cmake)
set(plugins ${ISOMEM_OUTPUT_DIR}/tests/settings-plugins)
isomem_add_fake_plugin(settings ${plugins}/good/isomem_bootstrap_pmi.so)
isomem_add_fake_plugin(settings ${plugins}/good/isomem_bootstrap_pmix.so ENDS_BEFORE=poll)
isomem_add_fake_plugin(settings ${plugins}/good/isomem_bootstrap_mpi.so)
isomem_add_fake_plugin(settings ${plugins}/good/isomem_transport_ibrc.so PRIORITY=10)
isomem_add_fake_plugin(settings ${plugins}/good/isomem_transport_warp.so PRIORITY=20)
isomem_add_fake_plugin(settings ${plugins}/bad/isomem_bootstrap_older.so MAJOR_STEP=-1)
isomem_add_fake_plugin(settings ${plugins}/bad/isomem_transport_major.so MAJOR_STEP=1)
isomem_add_fake_plugin(settings ${plugins}/bad/isomem_transport_minor.so MINOR_STEP=1)
isomem_add_fake_plugin(settings ${plugins}/bad/isomem_transport_short.so ENDS_BEFORE=progress)
isomem_add_fake_plugin(settings ${plugins}/bad/isomem_transport_hollow.so WITHOUT_OPEN)

isomem_add_test_program(settings_test
  SOURCES conf_files_test.cpp job_scripts_test.cpp log_test.cpp
    plugin_loader_test.cpp services_test.cpp settings_parse_test.cpp
  LIBRARIES isomem_runtime_objects)
add_dependencies(settings_test settings_fake_plugins)
isomem_add_test(settings COMMAND settings_test LABELS asan tsan_full)
