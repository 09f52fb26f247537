# The benchmark `predict` uses this too.
add_library(team_cost_model STATIC cost_model.cpp)
isomem_configure(team_cost_model)
target_include_directories(team_cost_model PUBLIC .)
target_link_libraries(team_cost_model PUBLIC isomem_team_objects)

isomem_add_test_program(team_test
  SOURCES agreement_test.cpp collectives_test.cpp costs_test.cpp machine.cpp resources_test.cpp
    rounding_test.cpp split_test.cpp uneven_test.cpp
  LIBRARIES team_cost_model isomem_team_objects isomem::testing)

# Members that differ may stage data over each other's, which nobody then reads. TSan would object.
set(staging Differences.AreFoundAcrossANetwork)
isomem_add_test(team.differences COMMAND team_test --gtest_filter=${staging} LABELS asan)
isomem_add_test(team.teams
  COMMAND team_test --gtest_filter=-Scheduled*:RandomShapes.*:*Costs.*:${staging} LABELS asan tsan_full)
# Sanitizers are slow with many threads, so they get the one shape that has every feature.
set(uneven Scheduled.*:Scheduled/*/5)
isomem_add_test(team.collectives COMMAND team_test --gtest_filter=${uneven} LABELS asan tsan)
isomem_add_test(team.collectives_on_other_shapes
  COMMAND team_test --gtest_filter=Scheduled*-${uneven})
isomem_add_test(team.schedules COMMAND team_test --gtest_filter=RandomShapes.*:Costs.*
  LABELS asan fabric)
isomem_add_test(team.large_clusters COMMAND team_test --gtest_filter=LargeCosts.* LABELS fabric full)
