# Puts each page's parts and Chart.js together into one string of the program.

find_file(TRAINYARD_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js)
if(NOT TRAINYARD_CHART_JS)
  message(FATAL_ERROR "Chart.js was not found. Install libjs-chart.js, or pass "
    "-DTRAINYARD_CHART_JS=<chart.min.js of Chart.js 3.9>.")
endif()

function(trainyard_read_parts variable)
  foreach(part ${ARGN})
    cmake_path(ABSOLUTE_PATH part BASE_DIRECTORY ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part})
    file(READ ${part} text)
    string(APPEND all "${text}")
  endforeach()
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()

trainyard_read_parts(CHART_LIBRARY ${TRAINYARD_CHART_JS})
string(REGEX REPLACE "//# sourceMappingURL=[^\n]*" "" CHART_LIBRARY "${CHART_LIBRARY}")
trainyard_read_parts(STYLE style.css)

function(trainyard_make_page variable body)
  trainyard_read_parts(BODY ${body})
  trainyard_read_parts(SCRIPT shared.js ${ARGN})
  trainyard_read_parts(frame page.html)
  string(CONFIGURE "${frame}" page @ONLY)
  set(${variable} "${page}" PARENT_SCOPE)
endfunction()

trainyard_make_page(RUNS_PAGE runs.html trials.js ranking.js curves.js effects.js search.js
  details.js main.js)
trainyard_make_page(NIGHTLY_PAGE nightly.html nightly.js)
configure_file(${CMAKE_CURRENT_LIST_DIR}/page_template.h.in
  ${PROJECT_BINARY_DIR}/generated/pipeline/report/page_template.h @ONLY)
